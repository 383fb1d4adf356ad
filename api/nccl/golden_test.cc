// What version 1 fixes between two plugins.

#include "base/testing/golden.h"

#include "api/nccl/collnet/group_id.h"
#include "api/nccl/net/net_comm.h"
#include "api/nccl/net/net_messages.h"
#include "base/encoding.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace weft::nccl {
namespace {

using golden::Hex;

TEST(GoldenTest, GroupIds) { EXPECT_EQ(GroupId({{"ab"}, {"\xff"}}), 16654362107013383471U); }

TEST(GoldenTest, WhatTheNetSays) {
  EXPECT_THAT(Hex(base::Encode(Message(Hello{{1, 2}, true}))),
              testing::StartsWith("00010000000200000001"));
  const auto earlier = base::Decode<Message>(golden::Bytes("00010000000200000001"));
  EXPECT_EQ(std::get<Hello>(earlier.value_or(Hello{.flows = 0})).flows, 1);
  EXPECT_EQ(Hex(base::Encode(Message(Goodbye{1}))), "010100000000000000");
  EXPECT_EQ(Hex(base::Encode(Message(Failure{"x"}))), "020100000078");
  EXPECT_EQ(Hex(base::Encode(Offer{1, 2, 3})), "01000000000000000200000003000000");
  EXPECT_EQ(Hex(base::Encode(Header{1, Header::kNarrow})), "0100000002000000");
  EXPECT_EQ(NetComm::kGeometry, (transport::Geometry{{512 << 10, 4096}, {16 << 10, 4096}}));
}

}  // namespace
}  // namespace weft::nccl
