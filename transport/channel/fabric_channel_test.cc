#include "transport/channel/fabric_channel.h"

#include <algorithm>
#include <cstring>
#include <random>
#include <utility>

#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace weft::transport {
namespace {

using testing::HasSubstr;

constexpr Geometry kGeometry = {{4096, 4096}, {4096, 4096}};

// One end of a channel, whose lane delivers to the other end when the test says so.
struct End final : Lane {
  void SetListener(Listener* chosen) override { listener = chosen; }
  bool Send(std::span<const std::byte> message) override {
    messages.emplace_back(message.begin(), message.end());
    return true;
  }
  bool Write(const WriteArgs& write) override {
    writes.push_back(write);
    return true;
  }

  void DeliverTo(End& peer) {
    channel.Flush();
    for (const WriteArgs& write : std::exchange(writes, {})) {
      std::ranges::copy(write.source, &peer.in[write.target.address]);
      listener->OnWriteDone(write.token);
      peer.listener->OnImmediate(write.immediate);
    }
    for (const auto& message : std::exchange(messages, {})) peer.listener->OnMessage(message);
  }

  Listener* listener = nullptr;
  std::vector<std::vector<std::byte>> messages;
  std::vector<WriteArgs> writes;
  std::vector<std::byte> out = std::vector<std::byte>(kGeometry.send_bytes());
  std::vector<std::byte> in = std::vector<std::byte>(kGeometry.receive_bytes());
  const Regions regions = Regions(1);
  FabricChannel channel{kGeometry, out.data(), in.data(), [] { return Nanos{1}; }};
};

class FabricChannelTest : public testing::Test {
 protected:
  FabricChannelTest() {
    for (End* end : {&a_, &b_}) {
      end->channel.Bind({{end}}, end->regions, {{}});
      end->channel.Start();
    }
    Exchange();
    Exchange();
  }
  void Exchange() {
    a_.DeliverTo(b_);
    b_.DeliverTo(a_);
  }
  // A frame of `lines` that a_ never made.
  void Forge(uint64_t position, uint32_t lines) {
    const FramePrefix prefix{.record_bytes = 1, .frame_lines = lines};
    std::memcpy(&b_.in[position * kLineBytes % 4096], &prefix, sizeof(prefix));
    b_.listener->OnImmediate(Immediate(0, position));
  }

  End a_;
  End b_;
};

TEST_F(FabricChannelTest, ARecordMayBeShorterThanWhatWasReserved) {
  std::minstd_rand random(1);
  for (int number = 0; number < 500; ++number) {
    const size_t reserved = 1 + random() % 1024;
    const std::vector record(1 + random() % reserved, static_cast<std::byte>(number));
    std::byte* slot = a_.channel.Reserve(0, reserved);
    ASSERT_NE(slot, nullptr) << number;
    std::ranges::copy(record, slot);
    a_.channel.Commit(0, record.size());
    Exchange();
    ASSERT_TRUE(std::ranges::equal(b_.channel.Peek(0), record)) << number;
    b_.channel.Release(0, b_.channel.Skip(0));
    Exchange();
  }
}

TEST_F(FabricChannelTest, CreditIsWhatThePeerHasReleased) {
  const auto fill = [&] {
    int records = 0;
    for (; a_.channel.Reserve(0, 480) != nullptr; ++records) a_.channel.Commit(0, 480);
    Exchange();
    return records;
  };
  EXPECT_EQ(fill(), 8);
  b_.channel.Tick();
  Exchange();
  EXPECT_EQ(fill(), 0) << "arrival alone gives no credit";
  ASSERT_EQ(b_.channel.Peek(0).size(), 480);
  b_.channel.ReleaseNow(0, b_.channel.Skip(0));
  Exchange();
  EXPECT_EQ(fill(), 1);
}

TEST_F(FabricChannelTest, AnAckForWhatWasNeverSentIsIgnored) {
  const AckMessage lie{.ack = {.arrived = {1000, 1000, 1000}, .released = {1000, 1000}}};
  ASSERT_NE(a_.channel.Reserve(0, 1), nullptr);
  a_.channel.Commit(0, 1);
  a_.channel.Flush();
  a_.listener->OnMessage(std::as_bytes(std::span(&lie, 1)));
  Exchange();
  ASSERT_EQ(b_.channel.Peek(0).size(), 1);
  EXPECT_FALSE(a_.channel.Released(0, 64));
  EXPECT_FALSE(a_.channel.Drain());
  Exchange();
  EXPECT_TRUE(a_.channel.Drain());
}

TEST_F(FabricChannelTest, AFrameBeyondItsCreditIsRefused) {
  Forge(64, 1);
  EXPECT_THAT(b_.channel.status().message(), HasSubstr("beyond its credit"));
}

TEST_F(FabricChannelTest, ARecordLongerThanItsFrameIsRefused) {
  Forge(0, 1);
  const uint32_t bytes = 33;
  std::memcpy(b_.in.data(), &bytes, sizeof(bytes));
  EXPECT_TRUE(b_.channel.Peek(0).empty());
  EXPECT_THAT(b_.channel.status().message(), HasSubstr("impossible size"));
}

TEST_F(FabricChannelTest, TooManyFramesPastAGapAreRefused) {
  for (size_t frame = 1; frame <= kMaxFrames; ++frame) Forge(frame, 1);
  EXPECT_EQ(b_.channel.status(), absl::OkStatus());
  Forge(kMaxFrames + 1, 1);
  EXPECT_THAT(b_.channel.status().message(), HasSubstr("too many frames"));
}

}  // namespace
}  // namespace weft::transport
