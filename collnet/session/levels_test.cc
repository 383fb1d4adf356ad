// Groups with several ranks on a host, in the simulation.
#include <cstdint>
#include <map>
#include <set>
#include <vector>

#include "collnet/plan/placement.h"
#include "collnet/testing/scenarios.h"
#include "collnet/testing/simulated_job.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace weft::collnet {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

constexpr uint32_t kRingBytes = 64 << 10;

// Runs of any length, on any of that many hosts. Each host gets a rank, and one gets two.
std::vector<int> RandomLabels(transport::Simulation& simulation, int ranks, int hosts) {
  while (true) {
    std::vector<int> labels;
    while (std::ssize(labels) < ranks)
      labels.resize(labels.size() + 1 + simulation.Random(4),
                    static_cast<int>(simulation.Random(hosts)));
    labels.resize(ranks);
    if (std::ssize(std::set(labels.begin(), labels.end())) == hosts) return labels;
  }
}

void StartMixed(SimulatedJob& job) {
  for (const uint64_t most : {400'000, 2000, 150'000, 40'000, 100'000})
    job.StartAll(job.RandomSignature(most));
}

TEST(PlacementTest, AHostsTermsAreItsLargestWholeSubtrees) {
  const Placement placement(std::vector{7, 7, 7, 3, 3, 3, 3, 3, 7, 9, 9, 9, 9, 9, 9});
  EXPECT_THAT(placement.TermsOf(0, Sum(1)),
              ElementsAre(Subtree{0, 2}, Subtree{2, 1}, Subtree{8, 1}));
  EXPECT_THAT(placement.TermsOf(1, Sum(1)), ElementsAre(Subtree{3, 1}, Subtree{4, 4}));
  EXPECT_THAT(placement.TermsOf(2, Sum(1)),
              ElementsAre(Subtree{9, 1}, Subtree{10, 2}, Subtree{12, 3}));
  EXPECT_TRUE(placement.NamesTerms(Sum(1)));
  EXPECT_FALSE(Placement(std::vector{0, 0, 1, 1, 2}).NamesTerms(Sum(1)));
  EXPECT_TRUE(Placement(std::vector{0, 0, 0, 0, 1, 1, 2, 2}).NamesTerms(Sum(1)));
}

TEST(LevelsTest, EveryCollectiveIsExactOnAnyPlacement) {
  ForSeeds(90, [](uint64_t seed) {
    const int hosts = static_cast<int>(2 + seed % 3);
    const int ranks = static_cast<int>(hosts + 1 + seed / 3 % 7);
    SimulatedJob job(seed, ranks, {.loss = seed % 7 == 0 ? 0.003 : 0}, kRingBytes);
    job.Place(RandomLabels(job.simulation(), ranks, hosts));
    job.Compress(static_cast<Compression>(job.simulation().Random(3)));
    for (int rank = 0; rank < ranks; ++rank) job.rank(rank).strands = seed % 4 == 0 ? 2 : 1;
    if (hosts > 2 && seed % 2 == 0) AddLease(job, 4);
    ASSERT_TRUE(job.Connect());
    ASSERT_TRUE(job.rank(1).session->two_levels());
    EXPECT_EQ(job.rank(1).session->senders(), hosts);
    StartMixed(job);
    job.StartAll({.kind = Kind::kAllreduce,
                  .type = DataType::kBfloat16,
                  .op = ReduceOp::kAvg,
                  .count = 40'003});
    EXPECT_TRUE(job.AllExact());
  });
}

TEST(LevelsTest, AHostSendsWhatOneRankWould) {
  constexpr uint64_t kBytes = 1 << 20;
  constexpr uint64_t kFloats = kBytes / 4;
  const auto call = [](Kind kind, uint64_t count, int32_t root = kNoRoot,
                       DataType type = DataType::kFloat32) {
    return Signature{.kind = kind, .type = type, .root = root, .count = count};
  };
  // Of both hosts together, in buffers. A narrow float's partials are twice its size, and its
  // results are not.
  const std::vector<std::pair<Signature, double>> cases = {
      {Sum(kFloats), 2},
      {call(Kind::kAllreduce, kBytes / 2, kNoRoot, DataType::kBfloat16), 3},
      {call(Kind::kAllgather, kFloats / 8), 1},
      {call(Kind::kReduceScatter, kFloats / 8), 1},
      {call(Kind::kBroadcast, kFloats, 5), 1},
      {call(Kind::kReduce, kFloats, 2), 1}};
  for (const auto& [signature, buffers] : cases) {
    SimulatedJob job(1, 8, {}, kRingBytes);
    job.Place({0, 0, 0, 0, 1, 1, 1, 1});
    ASSERT_TRUE(job.Connect());
    uint64_t crossed = 0;
    std::set<int> senders;
    job.simulation().SetTap([&](auto& from, auto& to, auto bytes, size_t /*attached*/) {
      if (from.host() != to.host()) crossed += bytes.size();
      if (from.host() != to.host() && bytes.size() > 4096) senders.insert(from.id());
      return false;
    });
    job.StartAll(signature);
    ASSERT_TRUE(job.AllExact());
    EXPECT_NEAR(static_cast<double>(crossed) / kBytes, buffers, 0.03 * buffers)
        << ToString(signature);
    EXPECT_GE(senders.size(), 4) << ToString(signature);
  }
}

TEST(LevelsTest, OneHostOrOneRankOnEachKeepsOneLevel) {
  for (const std::vector<int>& labels : {std::vector{0, 0, 0}, {0, 1, 2}}) {
    SimulatedJob job(1, 3, {}, kRingBytes);
    job.Place(labels);
    ASSERT_TRUE(job.Connect());
    EXPECT_FALSE(job.rank(0).session->two_levels());
    StartMixed(job);
    EXPECT_TRUE(job.AllExact());
  }
}

TEST(LevelsTest, ALostReducersChunksAreSalvaged) {
  ForSeeds(24, [](uint64_t seed) {
    SimulatedJob job(seed, 7, {}, kRingBytes);
    job.Place(seed % 2 == 0 ? std::vector{0, 0, 1, 1, 2, 2, 3}
                            : RandomLabels(job.simulation(), 7, 3));
    job.Compress(static_cast<Compression>(seed % 3));
    SimulatedJob::Reducer& reducer = *AddLease(job, 2)[0];
    ASSERT_TRUE(job.Connect(/*require_reducers=*/true));
    Soon(job, [&] { Harm(job, reducer); });
    job.StartAll({.kind = Kind::kAllreduce, .type = DataType::kFloat16, .count = 150'001});
    job.StartAll(Sum(60'000));
    EXPECT_TRUE(job.AllExact());
  });
}

TEST(LevelsTest, AReducerOfRelease1ServesWhatItCan) {
  SimulatedJob job(1, 6, {}, kRingBytes);
  job.Place({0, 0, 1, 1, 2, 2});
  const std::vector<SimulatedJob::Reducer*> lease = AddLease(job, 2, base::Versions());
  ASSERT_TRUE(job.Connect(/*require_reducers=*/true));
  job.StartAll({.kind = Kind::kAllreduce, .type = DataType::kBfloat16, .count = 200'000});
  ASSERT_TRUE(job.AllExact());
  for (const SimulatedJob::Reducer* shard : lease) EXPECT_EQ(shard->shard->reduced_bytes(), 0);
  job.StartAll(Sum(200'000));
  ASSERT_TRUE(job.AllExact());
  for (const SimulatedJob::Reducer* shard : lease) EXPECT_GT(shard->shard->reduced_bytes(), 0);
}

TEST(LevelsTest, ReducersAreRequiredOnlyOfThreeHosts) {
  for (const int last : {1, 2}) {
    SimulatedJob job(1, 4, {}, kRingBytes);
    job.Place({0, 0, 1, last});
    EXPECT_EQ(job.Connect(/*require_reducers=*/true), last == 1);
  }
}

TEST(LevelsTest, AllNameARankThatDiesOrAbortsInMidSum) {
  ForSeeds(24, [](uint64_t seed) {
    SimulatedJob job(seed, 7, {}, kRingBytes);
    job.Place(RandomLabels(job.simulation(), 7, 3));
    ASSERT_TRUE(job.Connect());
    const int victim = static_cast<int>(seed % 7);
    Soon(job, [&] {
      seed % 2 == 0 ? job.rank(victim).node->Kill() : job.rank(victim).session->Abort("of a test");
    });
    job.StartAll(Sum(400'000));
    Pass(job, 3 * kMillisecond);
    // The first may have had all that it needs of a victim that carries no strand.
    for (int rank = 0; rank < job.size(); ++rank) {
      if (rank != victim) job.Start(rank, Sum(400'000));
    }
    ASSERT_TRUE(job.Finish(kSecond));
    EXPECT_TRUE(job.NoneWrong());
    for (int rank = 0; rank < job.size(); ++rank) {
      if (rank == victim) continue;
      EXPECT_THAT(job.Outcome(rank).ToString(), HasSubstr(absl::StrCat("rank ", victim)));
      EXPECT_EQ(job.rank(rank).observed.culprit, victim);
    }
  });
}

TEST(LevelsTest, ARankThatDisagreesIsNamed) {
  for (const uint64_t count : {10, 50'001}) {
    for (int odd = 0; odd < 5; ++odd) {
      SimulatedJob job(odd, 5, {}, kRingBytes);
      job.Place({0, 0, 1, 1, 1});
      ASSERT_TRUE(job.Connect());
      for (int rank = 0; rank < job.size(); ++rank)
        job.Start(rank, Sum(rank == odd ? count : 50'000));
      ASSERT_TRUE(job.Finish(kSecond));
      EXPECT_THAT(job.Outcome(0).ToString(),
                  HasSubstr(absl::StrCat("rank ", odd, " called allreduce(count=", count)));
    }
  }
}

TEST(LevelsTest, ALateRankIsWaitedForTheLongest) {
  for (int late = 0; late < 6; ++late) {
    SimulatedJob job(late, 6, {}, kRingBytes);
    job.Place({0, 0, 0, 1, 1, 1});
    ASSERT_TRUE(job.Connect());
    for (int rank = 0; rank < job.size(); ++rank) {
      if (rank != late) job.Start(rank, Sum(100'000));
    }
    Pass(job, 2 * kSecond);
    job.Start(late, Sum(100'000));
    ASSERT_TRUE(job.AllExact());
    Pass(job, kSecond);
    std::map<int, Nanos> waited;
    for (int rank = 0; rank < job.size(); ++rank) {
      for (const auto& [peer, time] : job.rank(rank).observed.waited) waited[peer] += time;
    }
    EXPECT_EQ(
        std::ranges::max_element(waited, {}, [](const auto& item) { return item.second; })->first,
        late);
  }
}

}  // namespace
}  // namespace weft::collnet
