// Groups with bulk strands, in the simulation.
#include <cstdint>
#include <map>
#include <utility>
#include <vector>

#include "collnet/testing/scenarios.h"
#include "collnet/testing/simulated_job.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace weft::collnet {
namespace {

using testing::AllOf;
using testing::HasSubstr;

constexpr uint32_t kRingBytes = 64 << 10;
// Several stripes.
constexpr uint64_t kLargeBytes = 900'000;

void AllowStrands(SimulatedJob& job, int strands) {
  for (int rank = 0; rank < job.size(); ++rank) job.rank(rank).strands = strands;
}

// Small, whole-stripe and striped calls, outstanding together.
void StartMixed(SimulatedJob& job) {
  for (const uint64_t most : {kLargeBytes, uint64_t{2000}, uint64_t{200'000}, uint64_t{40'000}})
    job.StartAll(job.RandomSignature(most));
}

TEST(StrandsTest, EveryCollectiveIsExactOnAnyNumber) {
  ForSeeds(36, [](uint64_t seed) {
    const int strands = static_cast<int>(seed % 3 + 2);
    SimulatedJob job(seed, static_cast<int>(seed % 4 + 2), {.loss = seed % 5 == 0 ? 0.005 : 0},
                     kRingBytes);
    AllowStrands(job, strands);
    // Release 1's reducers give any number of shards.
    if (seed % 2 == 0) AddLease(job, static_cast<int>(1 + job.simulation().Random(5)));
    ASSERT_TRUE(job.Connect());
    EXPECT_EQ(job.rank(1).session->strands(), strands);
    StartMixed(job);
    EXPECT_TRUE(job.AllExact());
  });
}

TEST(StrandsTest, AGroupHasAsManyAsEveryRankCanRun) {
  for (const int fewest : {1, 2}) {
    SimulatedJob job(1, 3, {}, kRingBytes);
    AllowStrands(job, 4);
    job.rank(2).strands = fewest;
    const std::vector<SimulatedJob::Reducer*> lease = AddLease(job, 4);
    ASSERT_TRUE(job.Connect(/*require_reducers=*/true));
    job.StartAll(Sum(300'000));
    ASSERT_TRUE(job.AllExact());
    for (int rank = 0; rank < job.size(); ++rank)
      EXPECT_EQ(job.rank(rank).session->strands(), fewest);
    for (const SimulatedJob::Reducer* shard : lease) EXPECT_GT(shard->shard->reduced_bytes(), 0);
  }
}

TEST(StrandsTest, RanksOnTheSameCpusDivideThem) {
  SimulatedJob job(1, 4, {}, kRingBytes);
  AllowStrands(job, 5);
  for (int rank = 0; rank < job.size(); ++rank)
    job.rank(rank).cpu_pool = {.id = rank == 0 ? 1U : 2U, .cpus = rank == 0 ? 4U : 10U};
  ASSERT_TRUE(job.Connect());
  EXPECT_EQ(job.rank(0).session->strands(), 3);
  EXPECT_EQ(job.rank(1).session->sharers(), 3);
}

TEST(StrandsTest, WhereReducersAreRequiredNoStrandGoesWithout) {
  for (const int shards : {1, 2}) {
    SimulatedJob job(1, 3, {}, kRingBytes);
    AllowStrands(job, 4);
    AddLease(job, shards);
    ASSERT_TRUE(job.Connect(/*require_reducers=*/true));
    EXPECT_EQ(job.rank(1).session->strands(), shards);
  }
}

TEST(StrandsTest, APairKeepsThemThoughItRequiresReducersAndLeasesNone) {
  SimulatedJob job(1, 2, {}, kRingBytes);
  AllowStrands(job, 4);
  ASSERT_TRUE(job.Connect(/*require_reducers=*/true));
  EXPECT_EQ(job.rank(1).session->strands(), 4);
}

TEST(StrandsTest, AGroupThatDismissesItsReducersFreesEveryShard) {
  for (const int strands : {1, 3}) {
    SimulatedJob job(1, 3, {}, kRingBytes);
    AllowStrands(job, strands);
    const std::vector<SimulatedJob::Reducer*> lease = AddLease(job, 3);
    ASSERT_TRUE(job.Connect());
    job.StartAll(Sum(200'000));
    job.rank(0).session->DismissReducers();
    ASSERT_TRUE(job.AllExact());
    Pass(job, 2 * kSecond);
    for (const SimulatedJob::Reducer* shard : lease) EXPECT_TRUE(shard->shard->ended());
    EXPECT_THAT(job.rank(1).observed.fallbacks, testing::IsEmpty());
  }
}

TEST(StrandsTest, EqualChunksOfDifferentCallsDoNotMatch) {
  SimulatedJob job(1, 2, {}, kRingBytes);
  AllowStrands(job, 2);
  ASSERT_TRUE(job.Connect());
  job.Start(0, Sum(8192));
  job.Start(1, {.kind = Kind::kAllreduce, .type = DataType::kInt32, .count = 8192});
  ASSERT_TRUE(job.Finish(kSecond));
  for (const int rank : {0, 1})
    EXPECT_THAT(job.Outcome(rank).ToString(), HasSubstr("ranks disagree on collective 0"));
}

TEST(StrandsTest, ACallQueuedBehindALongStripedOneBlamesNobodyWhoHasFinished) {
  ForSeeds(6, [](uint64_t seed) {
    SimulatedJob job(seed, 3, {}, kRingBytes);
    AllowStrands(job, 2);
    ASSERT_TRUE(job.Connect());
    job.simulation().SetTap([&, until = job.simulation().now() + 5 * kSecond](
                                auto& /*from*/, auto& to, auto bytes, size_t /*attached*/) {
      return &to == job.rank(2).node && bytes.size() > 8192 && job.simulation().now() < until;
    });
    job.StartAll({.kind = Kind::kBroadcast, .root = 0, .count = 16384});
    job.StartAll({.kind = Kind::kBroadcast, .root = 1, .count = 100});
    SimulatedJob::Rank& first = job.rank(1);
    ASSERT_TRUE(job.simulation().RunUntil([&] {
      first.node->Kick();
      return first.calls.back().requests.back().done() && first.session->Drain();
    }));
    first.session->Close();
    EXPECT_TRUE(job.AllExact());
  });
}

TEST(StrandsTest, RequestsFinishInOrderAndWithoutATick) {
  ForSeeds(10, [](uint64_t seed) {
    SimulatedJob job(seed, 3, {.max_delay = kMicrosecond, .mbps = 4'000'000}, kRingBytes);
    AllowStrands(job, 3);
    ASSERT_TRUE(job.Connect());
    const Nanos start = job.simulation().now();
    for (int rank = 0; rank < job.size(); ++rank) {
      for (const uint64_t count : {200'000, 1, 30'000, 2, 5000}) job.Start(rank, Sum(count));
    }
    bool in_order = true;
    job.simulation().RunUntil([&] {
      bool done = true;
      for (const SimulatedJob::Call& call : job.rank(0).calls) {
        for (const Request& request : call.requests)
          in_order &= std::exchange(done, request.done()) || !request.done();
      }
      return done;
    });
    EXPECT_TRUE(in_order);
    EXPECT_TRUE(job.AllExact());
    EXPECT_LT(job.simulation().now() - start, 10 * kMillisecond);
  });
}

TEST(StrandsTest, TheShortcutStillServesSmallCalls) {
  SimulatedJob job(1, 2, {}, kRingBytes);
  AllowStrands(job, 2);
  ASSERT_TRUE(job.Connect());
  for (int round = 0; round < 3; ++round) {
    job.StartAll(Sum(100'000));
    ASSERT_TRUE(job.Finish());
    job.Run(0, Sum(2));
    Pass(job, 10 * kMillisecond);
    EXPECT_TRUE(job.Run(1, Sum(2)));
    ASSERT_TRUE(job.AllExact());
  }
}

TEST(StrandsTest, RanksThatDisagreeNeverMatchOnAStripe) {
  // Each pair has equal stripes at first, or goes different ways.
  for (const auto& [usual, odd] : {std::pair<uint64_t, uint64_t>(1 << 16, 1 << 17),
                                   {1 << 17, 1 << 16},
                                   {1 << 16, 8},
                                   {8, 1 << 16},
                                   {1 << 15, 3 << 14}}) {
    SimulatedJob job(1, 3, {}, kRingBytes);
    AllowStrands(job, 2);
    AddLease(job, 2);
    ASSERT_TRUE(job.Connect());
    for (int rank = 0; rank < job.size(); ++rank) job.Start(rank, Sum(rank == 1 ? odd : usual));
    ASSERT_TRUE(job.Finish(kSecond));
    for (int rank = 0; rank < job.size(); ++rank) {
      EXPECT_THAT(job.Outcome(rank).ToString(),
                  AllOf(HasSubstr("collective 0:"), HasSubstr(ToString(Sum(usual))),
                        HasSubstr("rank 1 called " + ToString(Sum(odd)))));
    }
  }
}

TEST(StrandsTest, LosingAReducerAtAnyMomentChangesNoBit) {
  ForSeeds(24, [](uint64_t seed) {
    SimulatedJob job(seed, static_cast<int>(seed % 2 + 3), {.mbps = 5000}, kRingBytes);
    AllowStrands(job, 3);
    SimulatedJob::Reducer& first = *AddLease(job, 3)[0];
    ASSERT_TRUE(job.Connect());
    Soon(job, [&] { Harm(job, first); });
    for (int call = 0; call < 2; ++call) job.StartAll(Sum(200'000));
    ASSERT_TRUE(job.Finish(11 * kSecond));
    Pass(job, 6 * kSecond);
    const std::vector<SimulatedJob::Reducer*> next = AddLease(job, 3);
    Pass(job, kSecond);
    job.StartAll(Sum(200'000));
    EXPECT_TRUE(job.AllExact());
    for (const SimulatedJob::Reducer* shard : next) EXPECT_GT(shard->shard->reduced_bytes(), 0);
    EXPECT_THAT(job.rank(1).observed.fallbacks,
                testing::ElementsAre(metrics::FallbackReason::kUnreachable));
  });
}

TEST(StrandsTest, AKillOrAnAbortEndsThemAllWithOneCause) {
  ForSeeds(20, [](uint64_t seed) {
    SimulatedJob job(seed, 3, {}, kRingBytes);
    AllowStrands(job, 3);
    const std::vector<SimulatedJob::Reducer*> lease = AddLease(job, 3);
    ASSERT_TRUE(job.Connect());
    const bool kill = seed % 2 == 0;
    Soon(job, [&] { kill ? job.rank(2).node->Kill() : job.rank(2).session->Abort("enough"); });
    job.StartAll(Sum(200'000));
    ASSERT_TRUE(job.Finish(3 * kSecond));
    EXPECT_TRUE(job.NoneWrong());
    for (const int rank : {0, 1})
      EXPECT_THAT(job.Outcome(rank).ToString(),
                  HasSubstr(kill ? "lost rank 2:" : "rank 2 aborted: enough"));
    for (const SimulatedJob::Reducer* shard : lease)
      EXPECT_TRUE(job.simulation().RunUntil([&] { return shard->shard->ended(); }, 3 * kSecond));
  });
}

TEST(StrandsTest, ARankThatFinishesFirstStrandsNoOneAndIsMissedAfterwards) {
  ForSeeds(12, [](uint64_t seed) {
    SimulatedJob job(seed, 3, {}, kRingBytes);
    AllowStrands(job, 2);
    if (seed % 2 == 0) AddLease(job, 2);
    ASSERT_TRUE(job.Connect());
    job.StartAll(Sum(150'000));
    SimulatedJob::Rank& first = job.rank(0);
    ASSERT_TRUE(job.simulation().RunUntil([&] {
      first.node->Kick();
      return first.calls.back().requests.back().done() && first.session->Drain();
    }));
    first.session->Close();
    ASSERT_TRUE(job.AllExact());
    job.Start(1, Sum(150'000));
    ASSERT_TRUE(job.Finish(kSecond));
    EXPECT_THAT(job.Outcome(1).ToString(), HasSubstr("rank 0 left after 1 collectives"));
  });
}

TEST(StrandsTest, TheObserverSeesOneGroup) {
  SimulatedJob job(1, 3, {}, kRingBytes);
  AllowStrands(job, 3);
  AddLease(job, 3);
  ASSERT_TRUE(job.Connect());
  constexpr uint64_t kCount = 3 << 16;
  for (const int rank : {0, 1}) job.Start(rank, Sum(kCount));
  Pass(job, 10 * kSecond);
  job.Start(2, Sum(kCount));
  ASSERT_TRUE(job.AllExact());
  Pass(job, kSecond);
  SimulatedJob::Observed& observed = job.rank(0).observed;
  EXPECT_NEAR(static_cast<double>(observed.waited[2]) / kSecond, 10, 0.5);
  EXPECT_EQ(observed.paths, (std::map<metrics::Path, int>{{metrics::Path::kReducers, 1}}));
  EXPECT_EQ(observed.reducers, 1);
  EXPECT_GE(observed.sent[false] + observed.sent[true], kCount * sizeof(float));
}

}  // namespace
}  // namespace weft::collnet
