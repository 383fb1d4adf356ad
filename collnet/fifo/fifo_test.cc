// A CPU producer and a proxy, each on a thread of its own. Run it with --config=tsan too.
#include <sys/socket.h>

#include <array>
#include <deque>
#include <mutex>
#include <random>
#include <thread>
#include <vector>

#include "base/encoding.h"
#include "base/unix_socket.h"
#include "collnet/fifo/cut.h"
#include "collnet/fifo/end.h"
#include "collnet/fifo/lines.h"
#include "collnet/fifo/producer.h"
#include "collnet/fifo/proxy.h"
#include "collnet/plan/ring_sizes.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "transport/loop/loop.h"

namespace weft::fifo {
namespace {

using Bytes = std::vector<std::byte>;
using testing::HasSubstr;

constexpr int kRanks = 3;
// Slots and flags come round quickly.
constexpr Layout kSmall = {.slot_bytes = 4096, .flag_period = 32};

std::byte Result(std::byte in, size_t slice) { return in ^ static_cast<std::byte>(0x51 + slice); }

// A group that turns each byte into Result(). It finishes ranges in any order, and when it is told.
class FakeGroup final : public collnet::Inlet, public transport::Task {
 public:
  absl::Status Begin(const Signature& signature) override {
    slices_ = SlicesOf(signature, 0, kRanks);
    return status_;
  }
  absl::Status Feed(const collnet::Range& range, collnet::Request& request) override {
    request.Reset();
    ranges_.push_back({range, slices_, &request});
    return status_;
  }
  void Fail(const absl::Status& cause) override {
    status_.Update(cause);
    for (; !ranges_.empty(); ranges_.pop_back()) ranges_.back().request->Complete(status_);
  }
  const absl::Status& status() const override { return status_; }

  bool Poll() override {
    if (ranges_.empty()) return false;
    Finish(random_() % ranges_.size());
    return true;
  }
  void Tick() override {}

  size_t pending() const { return ranges_.size(); }
  void Finish(size_t index) {
    const auto [range, slices, request] = ranges_[index];
    ranges_.erase(ranges_.begin() + index);
    for (size_t i = 0; i < range.bytes; ++i) {
      std::byte all{};
      for (size_t slice = 0; slice < slices.in; ++slice) all ^= range.in[slice * range.stride + i];
      for (size_t slice = 0; slice < slices.out; ++slice) {
        range.out[slice * range.stride + i] = Result(all, slice);
      }
    }
    request->Complete(absl::OkStatus());
  }

 private:
  struct Fed {
    collnet::Range range;
    Slices slices;
    collnet::Request* request;
  };

  Slices slices_;
  std::vector<Fed> ranges_;
  std::mt19937 random_;
  absl::Status status_;
};

struct Counts final : metrics::GroupObserver {
  void Entered(uint64_t /*step*/, const Signature& /*call*/, int64_t /*now*/) override { ++posted; }
  void Finished(uint64_t /*step*/, metrics::Path /*path*/, bool ok, int64_t /*now*/) override {
    ++(ok ? done : failed);
  }
  void SetTraffic(metrics::LaneKind /*lane*/, bool /*with_reducers*/,
                  const metrics::Traffic& totals) override {
    stalls = totals;
  }

  int posted = 0;
  int done = 0;
  int failed = 0;
  metrics::Traffic stalls;
};

struct Call {
  Call(Kind kind, size_t bytes, std::mt19937& random)
      : signature{.kind = kind, .root = kind == Kind::kBroadcast ? 1 : kNoRoot, .count = bytes},
        slices(SlicesOf(signature, 0, kRanks)),
        in(bytes * slices.in),
        out(bytes * slices.out) {
    for (std::byte& byte : in) byte = static_cast<std::byte>(random());
  }

  bool Right() const {
    for (size_t i = 0; i < out.size(); ++i) {
      std::byte all{};
      for (size_t at = i % signature.count; at < in.size(); at += signature.count) all ^= in[at];
      if (out[i] != Result(all, i / signature.count)) return false;
    }
    return request.done() && request.status().ok();
  }

  Signature signature;
  Slices slices;
  Bytes in;
  Bytes out;
  collnet::Request request;
};

class FifoTest : public testing::Test {
 protected:
  // Returns the producer's end.
  End Open(ProxyOptions options = {}) {
    auto [end, descriptor] = *End::Create(kSmall);
    options.ranks = kRanks;
    options.observer = &counts_;
    proxy_ = *Proxy::Create(std::move(end), group_, std::move(options));
    return *End::Open(std::move(descriptor));
  }

  Call& Start(Producer& producer, Kind kind, size_t bytes) {
    Call& call = calls_.emplace_back(kind, bytes, random_);
    EXPECT_TRUE(producer.Start(call.signature, call.in.data(), call.out.data(), call.request).ok());
    return call;
  }

  void Settle(Producer& producer) {
    while (producer.Poll() || proxy_->Poll() || group_.Poll()) continue;
  }

  // As a producer does, but with any contents.
  static void Publish(const End& end, uint64_t number, const Step& step) {
    WriteLines(reinterpret_cast<const std::byte*>(&step), {sizeof(step)}, kSmall.Flag(number),
               end.slot(number).step.data());
    Store(end.slot(number).send_tail, number + 1);
  }

  std::mt19937 random_;
  std::deque<Call> calls_;
  Counts counts_;
  FakeGroup group_;
  std::unique_ptr<Proxy> proxy_;
};

class ThreadsTest : public FifoTest, public testing::WithParamInterface<std::optional<Protocol>> {
 protected:
  ThreadsTest() {
    const std::scoped_lock first(*far_);
    const std::scoped_lock second(*near_);
    far_->Add(&group_);
    far_->Add(proxy_.get());
    near_->Add(&producer_);
    far_->Kick();
  }

  Producer producer_{Open(), {.ranks = kRanks, .protocol = GetParam()}};
  std::unique_ptr<transport::Loop> far_ = *transport::Loop::Start();
  std::unique_ptr<transport::Loop> near_ = *transport::Loop::Start();
};

INSTANTIATE_TEST_SUITE_P(Protocols, ThreadsTest,
                         testing::Values(std::nullopt, Protocol::kSimple, Protocol::kLL));

TEST_P(ThreadsTest, EveryKindAndLengthComesBackRight) {
  const std::scoped_lock lock(*near_);
  for (const Kind kind :
       {Kind::kAllreduce, Kind::kAllgather, Kind::kReduceScatter, Kind::kBroadcast}) {
    for (const size_t bytes : {0, 1, 3, 4, 17, 2047, 2048, 2049, 4096, 4097, 0, 40001}) {
      Start(producer_, kind, bytes);
    }
  }
  for (int i = 0; i < 500; ++i)
    Start(producer_, Kind::kAllreduce, random_() % (1 << random_() % 14));
  ASSERT_TRUE(near_->Drive([&] { return producer_.idle(); }, base::Now() + 60 * kSecond));
  for (const Call& call : calls_) EXPECT_TRUE(call.Right()) << ToString(call.signature);
}

TEST_P(ThreadsTest, TheProxyMayGoAtAnyPoint) {
  const std::scoped_lock lock(*near_);
  for (int i = 0; i < 300; ++i) Start(producer_, Kind::kAllreduce, 20000);
  const std::jthread remover([&] {
    while (!calls_[20].request.done()) std::this_thread::yield();
    const std::scoped_lock removing(*far_);
    far_->Remove(proxy_.get());
    proxy_.reset();
    EXPECT_EQ(group_.pending(), 0);
    EXPECT_EQ(counts_.posted, counts_.done + counts_.failed);
  });
  ASSERT_TRUE(near_->Drive([&] { return !producer_.status().ok(); }, base::Now() + 60 * kSecond));
  for (const Call& call : calls_) {
    ASSERT_TRUE(call.request.done());
    EXPECT_TRUE(call.Right() || absl::IsAborted(call.request.status()));
  }
}

TEST_F(FifoTest, ResultsArePublishedInOrder) {
  Producer producer(Open(), {.ranks = kRanks});
  for (int i = 0; i < 3; ++i) Start(producer, Kind::kAllreduce, 8);
  producer.Poll();
  proxy_->Poll();
  group_.Finish(2);
  group_.Finish(1);
  EXPECT_FALSE(proxy_->Poll() || producer.Poll());
  Settle(producer);
  for (const Call& call : calls_) EXPECT_TRUE(call.Right());
  EXPECT_EQ(counts_.done, 3);
}

TEST_F(FifoTest, AStepWaitsForItsReceiveSlot) {
  const End end = Open();
  for (int step = 0; step <= kSlots; ++step) {
    Publish(end, step, {.last = 1});
    while (proxy_->Poll() || group_.Poll()) continue;
  }
  EXPECT_EQ(counts_.posted, kSlots);
  Store(end.slot(0).receive_head, 1);
  EXPECT_TRUE(proxy_->Poll());
  proxy_->Tick();
  EXPECT_EQ(counts_.posted, kSlots + 1);
  EXPECT_EQ(counts_.stalls.credit_stalls, 1);
}

TEST_F(FifoTest, AnLLStepWaitsForEveryLine) {
  const End end = Open();
  uint64_t* lines = AsLines(end.Send(Protocol::kLL, 0));
  Publish(
      end, 0,
      {.kind = Kind::kAllreduce, .protocol = Protocol::kLL, .last = 1, .count = 12, .bytes = 12});
  for (const int line : {2, 0, 1}) {
    EXPECT_FALSE(proxy_->Poll());
    Store(lines[line], Line(7, kSmall.Flag(0)));
  }
  EXPECT_TRUE(proxy_->Poll());
}

// Without scrubbing, the long step's lines would carry the very flag that the last step waits for.
TEST_F(FifoTest, AFlagFromAPeriodAgoIsNotTakenForData) {
  auto [near, descriptor] = *End::Create(kSmall);
  uint64_t* const sent = AsLines(near.Send(Protocol::kLL, 0));
  proxy_ = *Proxy::Create(std::move(near), group_, {.ranks = kRanks});
  Producer producer(*End::Open(std::move(descriptor)),
                    {.ranks = kRanks, .protocol = Protocol::kLL});
  Start(producer, Kind::kAllreduce, 1000);
  for (uint32_t step = 1; step < kSmall.flag_period; ++step) Start(producer, Kind::kAllreduce, 0);
  Settle(producer);
  Bytes stale(1000);
  EXPECT_FALSE(ReadLines(sent, kSmall.Flag(kSmall.flag_period), {1000}, stale.data()));

  const Call& call = Start(producer, Kind::kAllreduce, 1000);
  while (producer.Poll()) continue;
  EXPECT_FALSE(call.request.done());
  Settle(producer);
  EXPECT_TRUE(call.Right());
}

TEST_F(FifoTest, ARefusedPostIsRetried) {
  bool open = false;
  Producer producer(Open({.may_begin = [&] { return open; }}), {.ranks = kRanks});
  const Call& call = Start(producer, Kind::kAllreduce, 10000);
  Settle(producer);
  EXPECT_EQ(counts_.posted, 0);
  EXPECT_FALSE(proxy_->CaughtUp());
  open = true;
  Settle(producer);
  proxy_->Tick();
  EXPECT_TRUE(call.Right());
  EXPECT_TRUE(proxy_->CaughtUp());
  EXPECT_EQ(counts_.stalls.retries, 1);
}

TEST_F(FifoTest, AnEmptyStepMayComeAnywhere) {
  const End end = Open();
  Publish(end, 0, {.kind = Kind::kAllreduce, .count = 4});
  Publish(end, 1, {.kind = Kind::kAllreduce, .count = 4, .bytes = 3});
  Publish(end, 2, {.kind = Kind::kAllreduce, .count = 4});
  Publish(end, 3, {.kind = Kind::kAllreduce, .last = 1, .count = 4, .bytes = 1});
  while (proxy_->Poll() || group_.Poll()) continue;
  EXPECT_EQ(counts_.done, 4);
}

TEST_F(FifoTest, LentBuffersTakeOneStepAndNoCopy) {
  Call call(Kind::kAllgather, 50000, random_);
  const auto borrow = [&](Loan loan, uint64_t /*bytes*/) {
    return loan == 1 ? call.in.data() : call.out.data();
  };
  const auto lend = [&](const std::byte* data, uint64_t /*bytes*/) -> Loan {
    return data == call.in.data() ? 1 : 2;
  };
  Producer producer(Open({.borrow = borrow}), {.ranks = kRanks, .lend = lend});
  ASSERT_TRUE(producer.Start(call.signature, call.in.data(), call.out.data(), call.request).ok());
  Settle(producer);
  EXPECT_TRUE(call.Right());
  EXPECT_EQ(counts_.posted, 1);
}

TEST_F(FifoTest, AnAlltoallWithOneBufferToLendLendsNone) {
  Call call(Kind::kAlltoall, 5003, random_);
  const auto lend = [&](const std::byte* data, uint64_t /*bytes*/) -> Loan {
    return data == call.in.data() ? 1 : 0;
  };
  Producer producer(Open({}), {.ranks = kRanks, .lend = lend});
  ASSERT_TRUE(producer.Start(call.signature, call.in.data(), call.out.data(), call.request).ok());
  Settle(producer);
  EXPECT_TRUE(call.Right());
}

TEST_F(FifoTest, AGroupsErrorReachesEveryRequest) {
  Producer producer(Open(), {.ranks = kRanks});
  for (int i = 0; i < 20; ++i) Start(producer, Kind::kAllreduce, 8);
  producer.Poll();
  proxy_->Poll();
  group_.Finish(0);
  group_.Fail(absl::UnavailableError("rank 2 died"));
  Settle(producer);
  EXPECT_TRUE(calls_.front().Right());
  EXPECT_EQ(calls_.back().request.status(), absl::UnavailableError("rank 2 died"));
}

TEST_F(FifoTest, ASilentProxyTimesOut) {
  Producer producer(Open(), {.ranks = kRanks, .timeout = 3 * transport::kTick});
  for (int i = 0; i < 20; ++i) {
    proxy_->Tick();
    producer.Tick();
  }
  EXPECT_TRUE(producer.status().ok());
  for (int i = 0; i < 5; ++i) producer.Tick();
  EXPECT_TRUE(absl::IsDeadlineExceeded(producer.status()));
}

TEST_F(FifoTest, AStepThatMakesNoSenseFailsTheGroup) {
  constexpr Kind kSum = Kind::kAllreduce;
  const std::vector<std::pair<Step, std::string>> cases = {
      {{.protocol = Protocol{2}}, "no LL128"},
      {{.kind = Kind{99}}, "impossible"},
      {{.kind = kSum, .type = DataType{200}}, "impossible"},
      {{.kind = kSum, .op = ReduceOp{5}}, "impossible"},
      {{.kind = kSum, .count = UINT64_MAX}, "impossible"},
      {{.kind = Kind::kBroadcast, .root = kRanks}, "impossible"},
      {{.kind = Kind::kAllgather, .root = 0}, "impossible"},
      {{.kind = kSum, .count = 8, .bytes = 8}, "has 8 left"},
      {{.kind = kSum, .last = 1, .count = 8, .bytes = UINT64_MAX}, "has 8 left"},
      {{.kind = kSum, .type = DataType::kInt32, .count = 8, .bytes = 6}, "6 bytes"},
      {{.kind = kSum, .count = 9000, .bytes = 4097}, "more than a slot"},
      {{.kind = kSum, .protocol = Protocol::kLL, .count = 9000, .bytes = 2049}, "more than a slot"},
      {{.kind = Kind::kAllgather, .count = 9000, .bytes = 1365}, "more than a slot"},
      {{.kind = kSum, .count = 9000, .bytes = 8, .in = 1}, "weft_alloc"},
      {{.kind = Kind::kAlltoall, .count = 9000, .bytes = 8, .in = 1}, "only one of two"}};
  for (const auto& [step, phrase] : cases) {
    FakeGroup group;
    auto [near, descriptor] = *End::Create(kSmall);
    const auto proxy = *Proxy::Create(std::move(near), group, {.ranks = kRanks});
    const End end = *End::Open(std::move(descriptor));
    Publish(end, 0, step);
    proxy->Poll();
    EXPECT_THAT(group.status().message(), HasSubstr(phrase));
    EXPECT_EQ(Load(end.header().stopped), 1);
  }
}

TEST(EndTest, AFifoOfAnotherVersionIsRefusedByName) {
  for (const uint32_t version : {kOldestVersion - 1, kVersion + 1}) {
    std::array<int, 2> ends{};
    ASSERT_EQ(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends.data()), 0);
    const base::Fd proxy(ends[0]);
    ASSERT_TRUE(
        base::SendPacket(proxy, base::Encode(std::array{version, version, 4096U, 32U})).ok());
    EXPECT_THAT(End::Open(base::Fd(ends[1])).status().message(),
                HasSubstr("version " + std::to_string(version)));
  }
}

TEST(CutTest, ChoosesTheProtocolBySize) {
  const auto chosen = [](Kind kind, uint64_t bytes) {
    return CutOf({.kind = kind, .count = bytes}, 0, 4, LayoutFor(4), {}).common.protocol;
  };
  EXPECT_EQ(chosen(Kind::kAllreduce, kMaxLLBytes), Protocol::kLL);
  EXPECT_EQ(chosen(Kind::kAllreduce, kMaxLLBytes + 1), Protocol::kSimple);
  EXPECT_EQ(chosen(Kind::kAllgather, kMaxLLBytes / 2), Protocol::kSimple);
}

TEST(CutTest, TheRingAlwaysHoldsTheRestOfAChunk) {
  for (int ranks = 1; ranks <= 2048; ++ranks) {
    const Cut cut = CutOf({.kind = Kind::kAllgather}, 0, ranks, LayoutFor(ranks), Protocol::kLL);
    ASSERT_GE((kSlots - 1) * cut.step_bytes, collnet::RingSizes::For(ranks).max_chunk()) << ranks;
  }
}

}  // namespace
}  // namespace weft::fifo
