// What version 1 fixes between two ports.
#include "base/testing/golden.h"

#include <cstring>
#include <string>
#include <vector>

#include "base/encoding.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "transport/channel/fabric_channel.h"
#include "transport/link/frames.h"
#include "transport/link/listen_handle.h"
#include "transport/port/handshake.h"
#include "transport/port/rail_plan.h"

namespace weft::transport {
namespace {

using golden::Hex;

TEST(GoldenTest, HandlesAndControlFrames) {
  const Preamble preamble{.oldest = 1, .newest = 1};
  const base::Address address{.ip = {10, 0, 0, 1}, .port = 258, .version = 4};
  const Credentials credentials{1, {2, 3}};
  const ListenHandle handle{preamble, {address}, credentials, true};
  const std::string first =
      "5745465401000100010000000a000001000000000000000000000000020104000100000000000000020000"
      "0000000000030000000000000001";
  EXPECT_THAT(Hex(handle.Encode()), testing::StartsWith(first));
  EXPECT_TRUE(ListenHandle::Parse(golden::Bytes(first)).ok());
  EXPECT_EQ(handle.UnixAddress(), "@weft-1");
  EXPECT_EQ(Hex(base::Encode(Hello{preamble, credentials, 4, 5, address})),
            "57454654010001000100000000000000020000000000000003000000000000000400000005000000000000"
            "000a00000100000000000000000000000002010400");
  EXPECT_EQ(Hex(base::Encode(Frame(Refusal{true, "x"}))), "00010100000078");
  EXPECT_EQ(Hex(base::Encode(Frame(Heartbeat{1}))), "010100000000000000");
  EXPECT_EQ(Hex(base::Encode(Frame(Letter{1, "x"}))), "0201000000000000000100000078");
}

TEST(GoldenTest, TheHandshake) {
  EXPECT_THAT(Hex(Tagged(Tag::kOffer, base::Encode(Offer{1, {{2, 3}, {4, 5}}, true, false}))),
              testing::StartsWith("4f01000000020000000300000004000000050000000100"));
  const std::string keys =
      "010000007001000000000000001000010000000100000061020000000000000003000000040000000000"
      "00000500000000000000";
  EXPECT_THAT(Hex(Tagged(Tag::kKeys, base::Encode(PortKeys{"p", 1, {}, {{{"a", 2, 3}, {4, 5}}}}))),
              testing::StartsWith("4b" + keys));
  EXPECT_TRUE(base::Decode<PortKeys>(golden::Bytes(keys)).has_value());
  EXPECT_EQ(Hex(Tagged(Tag::kReady, base::Encode(Ready{1, 2}))),
            "5201000000000000000200000000000000");
  EXPECT_EQ(Tagged(Tag::kUser, "x"), "Ux");
}

TEST(GoldenTest, LanesAndTheirFingerprint) {
  const std::vector<LaneOffer> offers = {
      {{{.name = "a", .network = "n", .routed = true}}},
      {{{.name = "a", .mbps = 25000, .paths = 3, .network = "n", .routed = true}}},
      {{{.name = "a", .mbps = 400, .network = "n", .routed = true},
        {.name = "b", .mbps = 150, .network = "m", .routed = true}}},
      {{{.name = "a", .mbps = 100000, .paths = 2, .memory = 3, .network = "m", .routed = true},
        {.name = "b", .mbps = 1000, .paths = 2, .network = "o", .routed = true, .distance = 2}}},
  };
  golden::Checksum sum;
  for (const LaneOffer& local : offers) {
    for (const LaneOffer& remote : offers) {
      const absl::StatusOr<RailPlan> plan = PlanRails(local, remote);
      ASSERT_TRUE(plan.ok()) << plan.status();
      sum.Add(plan->fingerprint);
      for (const Route& route : plan->routes) sum.Add(route.rail, route.rail_there);
    }
  }
  EXPECT_EQ(sum.value(), 7612750774913038248U);
  EXPECT_EQ(Hex(base::Encode(offers[1])), "01000000010000006102a8610000030001010000006e01001000");
}

// Lists what a channel posts.
struct Recorder final : Lane {
  void SetListener(Listener* chosen) override { listener = chosen; }
  bool Send(std::span<const std::byte> message) override {
    last = Hex({reinterpret_cast<const char*>(message.data()), message.size()});
    return true;
  }
  bool Write(const WriteArgs& write) override {
    last = std::to_string(write.immediate) + " at " + std::to_string(write.target.address) + ": " +
           Hex({reinterpret_cast<const char*>(write.source.data()), write.source.size()});
    return true;
  }

  Listener* listener = nullptr;
  std::string last;
};

class GoldenChannelTest : public testing::Test {
 protected:
  static constexpr Geometry kGeometry = {{4096, 4096}, {4096, 4096}};

  std::vector<std::byte> out_ = std::vector<std::byte>(kGeometry.send_bytes());
  std::vector<std::byte> in_ = std::vector<std::byte>(kGeometry.receive_bytes());
  Recorder lane_;
  const Regions regions_ = Regions(1);
  FabricChannel channel_{kGeometry, out_.data(), in_.data(), [] { return Nanos{1}; }};
};

TEST_F(GoldenChannelTest, StripesFollowTheNumberOfLanes) {
  channel_.Bind({{&lane_}}, regions_, {{}});
  EXPECT_EQ(channel_.direct().stripe_bytes(), 4 << 20);
  channel_.Bind({{&lane_}, {&lane_}}, regions_, {{}});
  EXPECT_EQ(channel_.direct().stripe_bytes(), 64 << 10);
}

TEST_F(GoldenChannelTest, FramesAndAcks) {
  channel_.Bind({{&lane_}}, regions_, {{}});
  channel_.Start();
  EXPECT_EQ(lane_.last, "0000000000000000000000000000000000000000010000000000000000000000");
  const std::string answer = golden::Bytes(std::string(48, '0') + "0100000000000000");
  lane_.listener->OnMessage(std::as_bytes(std::span(answer)));
  ASSERT_TRUE(channel_.connected());

  // A frame of one line, with a record of one byte, comes on stream 1 and is released.
  const std::string frame = golden::Bytes("0100000001000000");
  std::memcpy(&in_[4096], frame.data(), frame.size());
  lane_.listener->OnImmediate(1 << 19);
  ASSERT_EQ(channel_.Peek(1).size(), 1);
  channel_.Release(1, channel_.Skip(1));
  for (const char* text : {"ab", "cd"}) {
    std::memcpy(channel_.Reserve(1, 2), text, 2);
    channel_.Commit(1, 2);
    channel_.Flush();
  }
  EXPECT_EQ(lane_.last,
            "524289 at 4160: 02000000010000000000000000000000010000000000000000000000010000006364");

  const RemoteBuffer target{.address = 100};
  channel_.direct().Write(regions_, std::as_bytes(std::span("e", 1)), &target, 5);
  channel_.Flush();
  EXPECT_EQ(lane_.last, "1048576 at 105: 65");
}

}  // namespace
}  // namespace weft::transport
