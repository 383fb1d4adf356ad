// What version 1 fixes between two plugins.

#include "base/testing/golden.h"

#include "collnet/nccl/group_id.h"
#include "collnet/nccl/net_messages.h"
#include "collnet/nccl/stream.h"
#include "gtest/gtest.h"
#include "transport/os/codec.h"

namespace weft::nccl {
namespace {

using golden::Hex;

TEST(GoldenTest, GroupIds) { EXPECT_EQ(GroupId({{"ab"}, {"\xff"}}), 16654362107013383471U); }

TEST(GoldenTest, WhatTheNetSays) {
  EXPECT_EQ(Hex(os::Encode(Message(Hello{{1, 2}, true}))), "00010000000200000001");
  EXPECT_EQ(Hex(os::Encode(Message(Goodbye{1}))), "010100000000000000");
  EXPECT_EQ(Hex(os::Encode(Message(Failure{"x"}))), "020100000078");
  EXPECT_EQ(Hex(os::Encode(Offer{1, 2, 3})), "01000000000000000200000003000000");
  EXPECT_EQ(Hex(os::Encode(Header{1, 2})), "0100000002000000");
  EXPECT_EQ(Stream::kGeometry, (transport::Geometry{{512 << 10, 4096}, {16 << 10, 4096}}));
}

}  // namespace
}  // namespace weft::nccl
