// The engines in the simulation. A failure prints its seed; to run that one alone, or many more:
//
//   ./dev test //collnet/engine:group_test --test_env=FIRST_SEED=17 --test_env=SEEDS=1
#include "collnet/engine/group.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdlib>
#include <functional>
#include <ranges>
#include <string>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "collnet/testing/simulated_job.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace weft::collnet {
namespace {

using metrics::FallbackReason;
using testing::AllOf;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;

uint64_t FromEnvironment(const char* name, uint64_t fallback) {
  const char* text = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): one thread.
  uint64_t value = 0;
  return text != nullptr && absl::SimpleAtoi(text, &value) ? value : fallback;
}

void ForSeeds(uint64_t count, const std::function<void(uint64_t seed)>& body) {
  const uint64_t first = FromEnvironment("FIRST_SEED", 0);
  for (uint64_t seed = first;
       seed < first + FromEnvironment("SEEDS", count) && !testing::Test::HasFailure(); ++seed) {
    SCOPED_TRACE(absl::StrCat("seed ", seed));
    body(seed);
  }
}

constexpr Signature Sum(uint64_t count) {
  return {.kind = Kind::kAllreduce, .type = DataType::kFloat32, .count = count};
}

void StartRandom(SimulatedJob& job, int calls) {
  for (int i = 0; i < calls; ++i) job.StartAll(job.RandomSignature(40000));
}

void Pass(SimulatedJob& job, Nanos time) {
  job.simulation().RunUntil([] { return false; }, time);
}

TEST(GroupTest, EveryCollectiveIsExactOnOneToThirtyThreeRanks) {
  ForSeeds(99, [](uint64_t seed) {
    SimulatedJob job(seed, static_cast<int>(seed % 33 + 1));
    for (uint64_t i = 0; i < seed % 4; ++i) job.AddReducer(100 + job.simulation().Random(8000));
    ASSERT_TRUE(job.Connect());
    StartRandom(job, 8);
    EXPECT_TRUE(job.AllExact());
  });
}

TEST(GroupTest, NothingWaitsForATick) {
  ForSeeds(40, [](uint64_t seed) {
    SimulatedJob job(seed, static_cast<int>(seed % 5 + 2), {.max_delay = kMicrosecond});
    for (uint64_t i = 0; i < seed % 3; ++i) job.AddReducer();
    ASSERT_TRUE(job.Connect());
    const Nanos start = job.simulation().now();
    StartRandom(job, 70);
    EXPECT_TRUE(job.AllExact());
    EXPECT_LT(job.simulation().now() - start, 10 * kMillisecond);
  });
}

TEST(GroupTest, LostWritesAreSentAgain) {
  ForSeeds(60, [](uint64_t seed) {
    SimulatedJob job(seed, static_cast<int>(seed % 4 + 2),
                     {.max_delay = 5 * kMillisecond, .loss = 0.02});
    if (seed % 2 == 1) job.AddReducer();
    ASSERT_TRUE(job.Connect());
    StartRandom(job, 8);
    EXPECT_TRUE(job.AllExact());
  });
}

TEST(GroupTest, LanesThatStallAndDeliverLateChangeNoBit) {
  ForSeeds(60, [](uint64_t seed) {
    const int lanes = static_cast<int>(seed % 3 + 2);
    SimulatedJob job(seed, static_cast<int>(seed % 4 + 2),
                     {.loss = seed % 2 == 0 ? 0.01 : 0, .lanes = lanes});
    job.AddReducer();
    ASSERT_TRUE(job.Connect());
    transport::Simulation& simulation = job.simulation();
    for (int round = 0; round < 3; ++round) {
      StartRandom(job, 3);
      Pass(job, static_cast<Nanos>(simulation.Random(kMillisecond)));
      // Some end before the lane is given up on, some just after, and some never.
      const Nanos span =
          round == 2 ? 1000 * kSecond : static_cast<Nanos>(simulation.Random(3 * kSecond));
      simulation.Stall(*job.rank(static_cast<int>(simulation.Random(job.size()))).node,
                       static_cast<int>(seed / 3 % lanes), span);
      StartRandom(job, 3);
      ASSERT_TRUE(job.AllExact());
    }
  });
}

TEST(GroupTest, TheShortcutMixesWithThePipelineAcrossEpochs) {
  ForSeeds(40, [](uint64_t seed) {
    SimulatedJob job(seed, static_cast<int>(seed % 7 + 2), {.loss = seed % 3 == 0 ? 0.01 : 0});
    ASSERT_TRUE(job.Connect());
    transport::Simulation& simulation = job.simulation();
    int shortcuts = 0;
    for (int call = 0; call < 80; ++call) {
      if (call % 20 == 10) job.AddReducer();
      const Signature signature = job.RandomSignature(call % 8 == 0 ? 40000 : 1200);
      for (int step = 0; step < job.size(); ++step) {
        const int rank = (call + step) % job.size();
        if (simulation.Chance(0.2)) {
          job.Start(rank, signature);
        } else {
          shortcuts += static_cast<int>(job.Run(rank, signature));
        }
        Pass(job, static_cast<Nanos>(simulation.Random(600 * kMicrosecond)));
      }
      if (simulation.Chance(0.8)) {
        ASSERT_TRUE(job.Finish());
      }
    }
    EXPECT_TRUE(job.AllExact());
    EXPECT_GT(shortcuts, 0);
  });
}

TEST(GroupTest, TheShortcutTakesNoPieceOfAnotherCall) {
  SimulatedJob job(1, 2);
  ASSERT_TRUE(job.Connect());
  job.Run(0, Sum(2));
  Pass(job, 10 * kMillisecond);
  EXPECT_FALSE(job.Run(1, {.kind = Kind::kAllreduce, .type = DataType::kInt32, .count = 2}));
  ASSERT_TRUE(job.Finish());
  for (const int rank : {0, 1})
    EXPECT_THAT(job.Outcome(rank).ToString(), HasSubstr("ranks disagree on collective 0"));
}

TEST(GroupTest, ASeedReplays) {
  const auto trace = [](uint64_t seed) {
    SimulatedJob job(seed, 5, {.loss = 0.01});
    job.AddReducer();
    EXPECT_TRUE(job.Connect());
    StartRandom(job, 8);
    EXPECT_TRUE(job.AllExact());
    return job.simulation().trace();
  };
  EXPECT_EQ(trace(7), trace(7));
  EXPECT_NE(trace(7), trace(8));
}

TEST(GroupTest, RanksThatDisagreeAllFailAndAreNamed) {
  ForSeeds(300, [](uint64_t seed) {
    SimulatedJob job(seed, static_cast<int>(seed % 11 + 2));
    if (seed % 3 == 0) job.AddReducer();
    ASSERT_TRUE(job.Connect());
    const auto whole = [&] {
      Signature signature = job.RandomSignature(40000);
      if (signature.kind != Kind::kBroadcast) signature.root = kNoRoot;
      return signature;
    };
    const Signature usual = whole();
    Signature odd = usual;
    if (usual.kind == Kind::kBroadcast) {
      odd.root = (odd.root + 1) % job.size();
    } else if (usual.kind != Kind::kBarrier && seed % 2 == 0) {
      odd.count = seed % 4 == 0 ? 0 : odd.count + 1;
    }
    while (odd == usual) odd = whole();

    const int odd_rank = static_cast<int>(job.simulation().Random(job.size()));
    StartRandom(job, 2);
    for (int rank = 0; rank < job.size(); ++rank) job.Start(rank, rank == odd_rank ? odd : usual);
    ASSERT_TRUE(job.Finish(kSecond));
    EXPECT_TRUE(job.NoneWrong());
    for (int rank = 0; rank < job.size(); ++rank) {
      EXPECT_THAT(job.Outcome(rank).ToString(),
                  AllOf(HasSubstr("FAILED_PRECONDITION"), HasSubstr("collective 2:"),
                        HasSubstr(ToString(usual)),
                        HasSubstr(absl::StrCat("rank ", odd_rank, " called ", ToString(odd)))));
    }
  });
}

TEST(GroupTest, AKilledRankIsCitedByAll) {
  ForSeeds(60, [](uint64_t seed) {
    SimulatedJob job(seed, static_cast<int>(seed % 6 + 2));
    if (seed % 2 == 0) job.AddReducer();
    ASSERT_TRUE(job.Connect());
    StartRandom(job, 4);
    const int victim = static_cast<int>(job.simulation().Random(job.size()));
    job.rank(victim).node->Kill();
    job.StartAll(Sum(5000));
    ASSERT_TRUE(job.Finish(3 * kSecond));
    EXPECT_TRUE(job.NoneWrong());
    for (int rank = 0; rank < job.size(); ++rank) {
      if (rank == victim) continue;
      EXPECT_THAT(job.Outcome(rank).ToString(), HasSubstr(absl::StrCat("lost rank ", victim, ":")));
    }
  });
}

TEST(GroupTest, ALateRankIsWaitedForAndAFrozenOneIsNot) {
  SimulatedJob job(1, 3);
  ASSERT_TRUE(job.Connect());
  job.Start(0, Sum(100));
  job.Start(1, Sum(100));
  Pass(job, 100 * kSecond);
  job.Start(2, Sum(100));
  ASSERT_TRUE(job.AllExact());
  EXPECT_GT(job.rank(0).observed.waited[2], 99 * kSecond);
  EXPECT_LT(job.rank(0).observed.waited[1], kSecond);

  job.rank(1).node->Freeze();
  job.StartAll(Sum(100));
  ASSERT_TRUE(job.Finish(31 * kSecond));
  EXPECT_THAT(job.Outcome(0).ToString(),
              AllOf(HasSubstr("rank 1 has not answered"), HasSubstr("WEFT_PEER_TIMEOUT")));
}

TEST(GroupTest, ARankThatFinishesFirstStrandsNoOne) {
  ForSeeds(60, [](uint64_t seed) {
    SimulatedJob job(seed, static_cast<int>(seed % 4 + 3));
    ASSERT_TRUE(job.Connect());
    StartRandom(job, 3);
    job.AddReducer();  // So that it leaves in the middle of a change of epoch.
    SimulatedJob::Rank& first = job.rank(static_cast<int>(seed % 3));
    ASSERT_TRUE(job.simulation().RunUntil(
        [&] { return first.calls.back().requests.back().done() && first.group->Drain(); }));
    first.group->Close();
    EXPECT_TRUE(job.AllExact());
  });
}

TEST(ReducerTest, ComingGoingAndRegrantingChangeNoBitWithRequestsOutstanding) {
  ForSeeds(40, [](uint64_t seed) {
    SimulatedJob job(seed, static_cast<int>(seed % 5 + 3));
    SimulatedJob::Reducer& first = job.AddReducer(8000);
    ASSERT_TRUE(job.Connect());
    StartRandom(job, 32);
    SimulatedJob::Reducer& second = job.AddReducer();
    StartRandom(job, 16);
    first.lease->SetGrant(0);
    StartRandom(job, 16);
    second.lease->SetGrant(300);
    StartRandom(job, 16);
    ASSERT_TRUE(job.AllExact());
    ASSERT_TRUE(job.simulation().RunUntil([&] { return first.lease->ended(); }, kSecond));
    first.node->Kill();
    job.StartAll(Sum(50000));
    EXPECT_TRUE(job.AllExact());
    EXPECT_GT(first.lease->reduced_bytes(), 0);
    EXPECT_GT(second.lease->reduced_bytes(), 0);
    EXPECT_FALSE(second.lease->ended());
  });
}

TEST(ReducerTest, SmallMessagesSkipThem) {
  SimulatedJob job(1, 12);
  const SimulatedJob::Reducer& reducer = job.AddReducer(100000);
  ASSERT_TRUE(job.Connect());
  job.StartAll(Sum(2));
  ASSERT_TRUE(job.AllExact());
  EXPECT_EQ(reducer.lease->reduced_bytes(), 0);
  job.StartAll(Sum(10000));
  ASSERT_TRUE(job.AllExact());
  EXPECT_EQ(reducer.lease->reduced_bytes(), 40000);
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
  EXPECT_TRUE(job.simulation().RunUntil([&] { return cut.lease->ended(); }, kSecond));
}

TEST(ReducerTest, RequiringThemFailsEveryRankAlike) {
  SimulatedJob job(1, 4);
  job.simulation().Cut(*job.rank(2).node, *job.AddReducer().node);
  ASSERT_FALSE(job.Connect(/*require_reducers=*/true));
  for (int rank = 0; rank < job.size(); ++rank) {
    EXPECT_THAT(
        job.rank(rank).group->status().ToString(),
        AllOf(HasSubstr("rank 2 cannot use reducer r0"), HasSubstr("WEFT_REDUCERS=require")));
  }
}

// Kills or freezes a reducer, or cuts it off from one rank.
void Harm(SimulatedJob& job, SimulatedJob::Reducer& reducer) {
  transport::Simulation& simulation = job.simulation();
  const uint64_t how = simulation.Random(3);
  if (how == 0) reducer.node->Kill();
  if (how == 1) reducer.node->Freeze();
  if (how == 2) {
    simulation.Cut(*job.rank(static_cast<int>(simulation.Random(job.size()))).node, *reducer.node);
  }
}

// Runs `event` at a random moment of the next few calls.
void Soon(SimulatedJob& job, std::function<void()> event, Nanos after = 0) {
  const auto delay = static_cast<Nanos>(job.simulation().Random(3 * kMillisecond));
  job.simulation().Schedule(after + delay, std::move(event));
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
        job, [&] { seed % 5 == 0 ? second.lease->SetGrant(0) : Harm(job, second); },
        recovery[job.simulation().Random(recovery.size())]);
    Soon(job, [&] { first.node->Thaw(); }, 5100 * kMillisecond);
    for (int i = 0; i < 4; ++i) job.StartAll(Sum(1 + job.simulation().Random(20000)));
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

// Returns the ranks of which one must be named, if the fault is one that a group cannot outlive.
std::vector<int> Strike(SimulatedJob& job, const std::vector<SimulatedJob::Reducer*>& reducers,
                        bool fatal) {
  transport::Simulation& simulation = job.simulation();
  const int victim = static_cast<int>(simulation.Random(job.size()));
  const int other = (victim + 1) % job.size();
  transport::SimulatedNode& node = *job.rank(victim).node;
  const uint64_t how = simulation.Random(3);
  const auto span = static_cast<Nanos>(simulation.Random(8 * kSecond));
  if (fatal) {
    Soon(job, [&job, &node, how, other] {
      how == 0   ? node.Kill()
      : how == 1 ? node.Freeze()
                 : job.simulation().Cut(node, *job.rank(other).node);
    });
    return how == 2 ? std::vector{victim, other} : std::vector{victim};
  }
  if (how == 0 && !reducers.empty()) {
    SimulatedJob::Reducer& reducer = *reducers[simulation.Random(reducers.size())];
    Soon(job, [&job, &reducer] { Harm(job, reducer); });
    Soon(job, [&reducer] { reducer.node->Thaw(); }, span);
  } else if (how == 1) {
    Soon(job, [&node] { node.Freeze(); });
    Soon(job, [&node] { node.Thaw(); }, span + 3 * kMillisecond);
  } else {
    Soon(job, [&simulation, &node, span] { simulation.Stall(node, 0, span); });
  }
  return {};
}

TEST(ChaosTest, EveryRunEndsExactOrWithTheRightError) {
  ForSeeds(300, [](uint64_t seed) {
    SimulatedJob job(seed, static_cast<int>(seed % 5 + 2),
                     {.max_delay = seed % 7 == 0 ? 3 * kMillisecond : 200 * kMicrosecond,
                      .loss = seed % 11 == 0 ? 0.005 : 0,
                      .lanes = static_cast<int>(seed / 5 % 2 + 1)});
    std::vector<SimulatedJob::Reducer*> reducers;
    for (uint64_t i = 0; i < seed / 10 % 3; ++i) reducers.push_back(&job.AddReducer(2000));
    ASSERT_TRUE(job.Connect());
    const auto work = [&] {
      for (int i = 0; i < 2; ++i) job.StartAll(Sum(1 + job.simulation().Random(12000)));
      StartRandom(job, 2);
      Pass(job, 12 * kSecond);
      return job.Finish();
    };
    for (uint64_t i = job.simulation().Random(4); i > 0; --i)
      Strike(job, reducers, /*fatal=*/false);
    ASSERT_TRUE(work());
    ASSERT_TRUE(job.AllExact());
    if (seed % 3 != 0) return;

    const std::vector<int> culprits = Strike(job, reducers, /*fatal=*/true);
    ASSERT_TRUE(work());
    Pass(job, 20 * kSecond);
    EXPECT_TRUE(job.NoneWrong());
    for (int rank = 0; rank < job.size(); ++rank) {
      if (culprits == std::vector{rank}) continue;
      const std::string error = job.rank(rank).group->status().ToString();
      const auto named = [&](int culprit) {
        return absl::StrContains(error, absl::StrCat("lost rank ", culprit)) ||
               absl::StrContains(error, absl::StrCat("rank ", culprit, " has not"));
      };
      EXPECT_TRUE(std::ranges::any_of(culprits, named)) << "rank " << rank << ": " << error;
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
        job.simulation().RunUntil([&] { return first.group->Drain(); }, 800 * kMillisecond));
    first.group->Close();
    EXPECT_TRUE(job.AllExact());
  });
  EXPECT_GT(stranded, 0);
}

TEST(ReducerTest, ALeaseEndsWhenItsGroupDiesOrNeverComes) {
  SimulatedJob job(1, 3);
  const SimulatedJob::Reducer& reducer = job.AddReducer();
  ASSERT_TRUE(job.Connect());
  for (int rank = 0; rank < job.size(); ++rank) job.rank(rank).node->Kill();
  EXPECT_TRUE(job.simulation().RunUntil([&] { return reducer.lease->ended(); }, 3 * kSecond));

  const SimulatedJob::Reducer& unclaimed = job.AddReducer();
  EXPECT_FALSE(job.simulation().RunUntil([&] { return unclaimed.lease->ended(); }, 100 * kSecond));
  EXPECT_TRUE(job.simulation().RunUntil([&] { return unclaimed.lease->ended(); }));
}

}  // namespace
}  // namespace weft::collnet
