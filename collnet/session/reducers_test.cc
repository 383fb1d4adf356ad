// Groups with reducers, in the simulation.
#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <ranges>
#include <span>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/encoding.h"
#include "collnet/testing/scenarios.h"
#include "collnet/testing/simulated_job.h"
#include "collnet/wire/piece.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace weft::collnet {
namespace {

using metrics::FallbackReason;
using testing::AllOf;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;

TEST(ReducerTest, ComingGoingAndRegrantingChangeNoBitWithRequestsOutstanding) {
  ForSeeds(40, [](uint64_t seed) {
    SimulatedJob job(seed, static_cast<int>(seed % 5 + 3));
    SimulatedJob::Reducer& first = job.AddReducer(8000);
    ASSERT_TRUE(job.Connect());
    job.StartAll(Sum(50000));
    StartRandom(job, 32);
    SimulatedJob::Reducer& second = job.AddReducer();
    StartRandom(job, 16);
    first.shard->SetGrant(0);
    StartRandom(job, 16);
    second.shard->SetGrant(300);
    StartRandom(job, 16);
    ASSERT_TRUE(job.AllExact());
    ASSERT_TRUE(job.simulation().RunUntil([&] { return first.shard->ended(); }, kSecond));
    first.node->Kill();
    job.StartAll(Sum(50000));
    EXPECT_TRUE(job.AllExact());
    EXPECT_GT(first.shard->reduced_bytes(), 0);
    EXPECT_GT(second.shard->reduced_bytes(), 0);
    EXPECT_FALSE(second.shard->ended());
  });
}

TEST(ReducerTest, AsManyAsRanksTakeAThirdOffTheLinks) {
  const auto time = [](int reducers) {
    SimulatedJob job(1, 4, {.max_delay = 20 * kMicrosecond, .mbps = 100}, 256 << 10);
    for (int i = 0; i < reducers; ++i) job.AddReducer(100);
    EXPECT_TRUE(job.Connect());
    const Nanos start = job.simulation().now();
    job.StartAll({.kind = Kind::kAllreduce, .type = DataType::kInt64, .count = 1 << 19});
    EXPECT_TRUE(job.AllExact());
    return static_cast<double>(job.simulation().now() - start);
  };
  const double one_pass = 8.0 * (4 << 20) / 100 * kMicrosecond;
  EXPECT_NEAR(time(0) / one_pass, 1.5, 0.08);
  EXPECT_NEAR(time(4) / one_pass, 1.05, 0.08);
}

TEST(ReducerTest, ARecordThatItCannotUseFailsAllAndNamesBothEnds) {
  constexpr size_t kHeader = transport::Channel::kPrefixBytes;
  struct Case {
    int rank;
    size_t byte;
    uint8_t flip;
    const char* why;
  };
  for (const Case& fault : {
           Case{0, kHeader + offsetof(PieceHeader, type), 0x80, "its type or op is unknown"},
           Case{0, kHeader + offsetof(PieceHeader, op), 0x80, "its type or op is unknown"},
           Case{0, kHeader + offsetof(PieceHeader, in_lent), 1, "it refers to shared memory"},
           Case{0, 0, 0x3f, "it ends within an element"},

           Case{2, kHeader + offsetof(PieceHeader, chunk), 1, "it is not a piece of the chunk"},
           Case{2, kHeader + offsetof(PieceHeader, digest), 1, "it is not a piece of the chunk"},
           Case{2, kHeader + offsetof(PieceHeader, epoch), 1, "it is not a piece of the chunk"},
           Case{0, kHeader + offsetof(PieceHeader, chunk), 1, "it is not a piece of the chunk"},
           Case{1, kHeader + offsetof(PieceHeader, chunk), 1, "it is not a piece of the chunk"},
           Case{1, kHeader + offsetof(PieceHeader, in_lent) + 1, 1,
                "it is not a piece of the chunk"},
       }) {
    SCOPED_TRACE(absl::StrCat("byte ", fault.byte, " from rank ", fault.rank));
    SimulatedJob job(1, 3, {}, 4096);
    const SimulatedJob::Reducer& reducer = job.AddReducer(100000);
    ASSERT_TRUE(job.Connect());
    bool done = false;
    job.simulation().SetTap([&](auto& from, auto& to, std::span<std::byte> bytes,
                                size_t /*attached*/) {
      if (&from == job.rank(fault.rank).node && &to == reducer.node && !std::exchange(done, true))
        bytes[fault.byte] ^= std::byte{fault.flip};
      return false;
    });
    job.StartAll(Sum(10000));
    ASSERT_TRUE(job.Finish(5 * kSecond));
    for (int rank = 0; rank < job.size(); ++rank) {
      EXPECT_THAT(job.Outcome(rank).ToString(),
                  HasSubstr(absl::StrCat("reducer r0 cannot use a record from rank ", fault.rank,
                                         ": ", fault.why)));
      EXPECT_EQ(job.rank(rank).observed.culprit, fault.rank);
    }
    EXPECT_TRUE(job.simulation().RunUntil([&] { return reducer.shard->ended(); }, 3 * kSecond));
  }
}

TEST(ReducerTest, SmallMessagesSkipThem) {
  SimulatedJob job(1, 12);
  const SimulatedJob::Reducer& reducer = job.AddReducer(100000);
  ASSERT_TRUE(job.Connect());
  job.StartAll(Sum(2));
  ASSERT_TRUE(job.AllExact());
  EXPECT_EQ(reducer.shard->reduced_bytes(), 0);
  job.StartAll(Sum(10000));
  ASSERT_TRUE(job.AllExact());
  EXPECT_EQ(reducer.shard->reduced_bytes(), 40000);
}

TEST(ReducerTest, OneThatARankCannotReachIsLeftOutByAll) {
  SimulatedJob job(1, 4);
  const SimulatedJob::Reducer& cut = job.AddReducer();
  job.AddReducer();
  job.simulation().Cut(*job.rank(2).node, *cut.node);
  ASSERT_TRUE(job.Connect());
  job.StartAll(Sum(50000));
  ASSERT_TRUE(job.AllExact());
  for (int rank = 0; rank < job.size(); ++rank) {
    EXPECT_EQ(job.rank(rank).observed.reducers, 1);
    EXPECT_THAT(job.rank(rank).observed.fallbacks, ElementsAre(FallbackReason::kUnreachable));
  }
  EXPECT_TRUE(job.simulation().RunUntil([&] { return cut.shard->ended(); }, kSecond));
}

TEST(ReducerTest, RequiringThemFailsEveryRankAlike) {
  SimulatedJob job(1, 4);
  job.simulation().Cut(*job.rank(2).node, *job.AddReducer().node);
  ASSERT_FALSE(job.Connect(/*require_reducers=*/true));
  for (int rank = 0; rank < job.size(); ++rank) {
    EXPECT_THAT(
        job.rank(rank).session->status().ToString(),
        AllOf(HasSubstr("rank 2 cannot use reducer r0"), HasSubstr("WEFT_REDUCERS=require")));
  }
}

TEST(ReducerTest, LosingThemAtAnyMomentChangesNoBit) {
  ForSeeds(150, [](uint64_t seed) {
    SimulatedJob job(seed, static_cast<int>(seed % 4 + 3));
    SimulatedJob::Reducer& first = job.AddReducer(4000);
    SimulatedJob::Reducer& second = job.AddReducer(2000);
    ASSERT_TRUE(job.Connect());
    Soon(job, [&] { Harm(job, first); });
    // The second goes with the first, in its recovery, or is drained then.
    const std::array<Nanos, 3> recovery = {0, 100 * kMillisecond, 5 * kSecond};
    Soon(
        job, [&] { seed % 5 == 0 ? second.shard->SetGrant(0) : Harm(job, second); },
        recovery[job.simulation().Random(recovery.size())]);
    Soon(job, [&] { first.node->Thaw(); }, 5100 * kMillisecond);
    for (int i = 0; i < 4; ++i)
      job.StartAll(Sum(1 + job.simulation().Random(job.large_bytes() / 2)));
    StartRandom(job, 2);
    ASSERT_TRUE(job.Finish(11 * kSecond));
    Pass(job, 11 * kSecond);
    job.StartAll(Sum(20000));
    EXPECT_TRUE(job.AllExact());
    for (int rank = 0; rank < job.size(); ++rank) {
      EXPECT_EQ(job.rank(rank).observed.reducers, 0);
      EXPECT_THAT(job.rank(rank).observed.fallbacks, Contains(FallbackReason::kUnreachable));
    }
  });
}

TEST(ReducerTest, ARankThatLeavesWithTheOnlyCopyOfAResultHandsItOver) {
  int stranded = 0;
  ForSeeds(100, [&](uint64_t seed) {
    SimulatedJob job(seed, static_cast<int>(seed % 3 + 3));
    SimulatedJob::Reducer& reducer = job.AddReducer(100000);
    ASSERT_TRUE(job.Connect());
    job.StartAll(Sum(2048 + seed));
    const auto done = [&](int rank) { return job.Outcome(rank).ok(); };
    const auto ranks = std::views::iota(0, job.size());
    ASSERT_TRUE(job.simulation().RunUntil([&] { return std::ranges::any_of(ranks, done); }));
    for (const int rank : ranks) job.simulation().Cut(*job.rank(rank).node, *reducer.node);
    SimulatedJob::Rank& first = job.rank(*std::ranges::find_if(ranks, done));
    Pass(job, 10 * kMillisecond);
    stranded += static_cast<int>(!std::ranges::all_of(ranks, done));
    ASSERT_TRUE(
        job.simulation().RunUntil([&] { return first.session->Drain(); }, 800 * kMillisecond));
    first.session->Close();
    EXPECT_TRUE(job.AllExact());
  });
  EXPECT_GT(stranded, 0);
}

TEST(ReducerTest, AShardEndsWhenItsGroupDiesOrNeverComes) {
  SimulatedJob job(1, 3);
  const SimulatedJob::Reducer& reducer = job.AddReducer();
  ASSERT_TRUE(job.Connect());
  for (int rank = 0; rank < job.size(); ++rank) job.rank(rank).node->Kill();
  EXPECT_TRUE(job.simulation().RunUntil([&] { return reducer.shard->ended(); }, 3 * kSecond));

  const SimulatedJob::Reducer& unclaimed = job.AddReducer();
  EXPECT_FALSE(job.simulation().RunUntil([&] { return unclaimed.shard->ended(); }, 50 * kSecond));
  EXPECT_TRUE(job.simulation().RunUntil([&] { return unclaimed.shard->ended(); }));
}

TEST(ReducerTest, OnlyAGoodbyeIsAGoodbye) {
  SimulatedJob job(1, 1);
  const SimulatedJob::Reducer& reducer = job.AddReducer();
  const auto port = *job.rank(0).node->OpenPort({});
  ASSERT_TRUE(port->Provision(1, job.ring_sizes().ToReducer()).ok());
  const auto connection = port->Dial(0, reducer.offer.contact, 0);
  const auto ended = [&] { return reducer.shard->ended(); };
  connection->Send("\xf0of a later release");
  connection->Send(base::Encode(Message(Paused{1})));
  EXPECT_FALSE(job.simulation().RunUntil(ended, kSecond));
  connection->Send(base::Encode(Message(Goodbye())));
  EXPECT_TRUE(job.simulation().RunUntil(ended, kSecond));
}

}  // namespace
}  // namespace weft::collnet
