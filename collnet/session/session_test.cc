// Sessions and their strands, in the simulation.
#include "collnet/session/session.h"

#include <algorithm>
#include <cstdint>
#include <string>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/encoding.h"
#include "base/shape.h"
#include "collnet/testing/scenarios.h"
#include "collnet/testing/simulated_job.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace weft::collnet {
namespace {

using testing::AllOf;
using testing::HasSubstr;

TEST(SessionTest, EveryCollectiveIsExactOnOneToThirtyThreeRanks) {
  ForSeeds(99, [](uint64_t seed) {
    SimulatedJob job(seed, static_cast<int>(seed % 33 + 1));
    for (uint64_t i = 0; i < seed % 4; ++i) job.AddReducer(100 + job.simulation().Random(8000));
    ASSERT_TRUE(job.Connect());
    StartRandom(job, 8);
    EXPECT_TRUE(job.AllExact());
  });
}

TEST(SessionTest, NothingWaitsForATick) {
  ForSeeds(40, [](uint64_t seed) {
    SimulatedJob job(seed, static_cast<int>(seed % 5 + 2),
                     {.max_delay = kMicrosecond, .mbps = 4'000'000});
    for (uint64_t i = 0; i < seed % 3; ++i) job.AddReducer();
    ASSERT_TRUE(job.Connect());
    const Nanos start = job.simulation().now();
    StartRandom(job, 70);
    EXPECT_TRUE(job.AllExact());
    EXPECT_LT(job.simulation().now() - start, 10 * kMillisecond);
  });
}

TEST(SessionTest, LostWritesAreSentAgain) {
  ForSeeds(60, [](uint64_t seed) {
    SimulatedJob job(seed, static_cast<int>(seed % 4 + 2),
                     {.max_delay = 5 * kMillisecond, .loss = 0.02});
    if (seed % 2 == 1) job.AddReducer();
    ASSERT_TRUE(job.Connect());
    StartRandom(job, 8);
    EXPECT_TRUE(job.AllExact());
  });
}

TEST(SessionTest, LostWritesFromTheCallersBufferAreSentAgain) {
  int lost = 0;
  ForSeeds(30, [&](uint64_t seed) {
    SimulatedJob job(seed, static_cast<int>(seed % 2 + 3),
                     {.lanes = static_cast<int>(seed / 2 % 2 + 1)}, 128 << 10);
    if (seed % 3 == 0) job.AddReducer(4000);
    ASSERT_TRUE(job.Connect());
    job.simulation().SetTap([&](auto& /*from*/, auto& /*to*/, auto /*bytes*/, size_t attached) {
      const bool lose = attached > 0 && job.simulation().Chance(0.1);
      lost += static_cast<int>(lose);
      return lose;
    });
    for (int call = 0; call < 2; ++call) job.StartAll(Sum(100000));
    EXPECT_TRUE(job.AllExact());
  });
  EXPECT_GT(lost, 0);
}

TEST(SessionTest, LanesThatStallAndDeliverLateChangeNoBit) {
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

TEST(SessionTest, TheShortcutMixesWithTheStrandAcrossEpochs) {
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

TEST(SessionTest, TheShortcutTakesNoPieceOfAnotherCall) {
  SimulatedJob job(1, 2);
  ASSERT_TRUE(job.Connect());
  job.Run(0, Sum(2));
  Pass(job, 10 * kMillisecond);
  EXPECT_FALSE(job.Run(1, {.kind = Kind::kAllreduce, .type = DataType::kInt32, .count = 2}));
  ASSERT_TRUE(job.Finish());
  for (const int rank : {0, 1})
    EXPECT_THAT(job.Outcome(rank).ToString(), HasSubstr("ranks disagree on collective 0"));
}

TEST(SessionTest, AnUnreachableRankIsNamedWithinThePeerTimeout) {
  SimulatedJob job(1, 4);
  job.simulation().Cut(*job.rank(1).node, *job.rank(2).node);
  const Nanos start = job.simulation().now();
  ASSERT_FALSE(job.Connect());
  EXPECT_LT(job.simulation().now() - start, 31 * kSecond);
  for (int rank = 0; rank < job.size(); ++rank) {
    EXPECT_THAT(job.rank(rank).session->status().ToString(),
                testing::ContainsRegex("rank [12] timed out connecting .WEFT_PEER_TIMEOUT.: rank"));
  }
}

TEST(SessionTest, AMessageOfALaterReleaseIsSkippedAndAMalformedOneIsNot) {
  for (const auto& [message, error] :
       {std::pair<std::string, const char*>("\xf0later", "the end"), {"\x01", "malformed"}}) {
    SimulatedJob job(1, 1);
    transport::SimulatedNode& node = job.simulation().AddNode();
    const auto port = *node.OpenPort({});
    ASSERT_TRUE(port->Provision(2, job.ring_sizes().BetweenRanks()).ok());
    Session& session = *job.rank(0).session;
    session.Connect({.members = {job.rank(0).contact, port->contact()}}, job.ring_sizes());
    const auto connection = port->Dial(0, job.rank(0).contact, 1);
    connection->Send(base::Encode(Message(Member{1, 2})));
    connection->Send(message);
    connection->Send(base::Encode(Message(Failure{.message = "the end"})));
    ASSERT_TRUE(job.simulation().RunUntil([&] { return !session.status().ok(); }));
    EXPECT_THAT(session.status().message(), HasSubstr(error));
  }
}

TEST(SessionTest, ASeedReplays) {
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

TEST(SessionTest, RanksThatDisagreeAllFailAndAreNamed) {
  ForSeeds(300, [](uint64_t seed) {
    SimulatedJob job(seed, static_cast<int>(seed % 11 + 2));
    if (seed % 3 == 0) job.AddReducer();
    ASSERT_TRUE(job.Connect());
    const auto whole = [&] {
      Signature signature = job.RandomSignature(40000);
      if (!ShapeOf(signature.kind).rooted()) signature.root = kNoRoot;
      return signature;
    };
    const Signature usual = whole();
    Signature odd = usual;
    if (ShapeOf(usual.kind).rooted()) {
      odd.root = (odd.root + 1) % job.size();
    } else if (ShapeOf(usual.kind).has_data && seed % 2 == 0) {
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

TEST(SessionTest, AKilledRankIsCitedByAll) {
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

TEST(SessionTest, ALateRankIsWaitedForAndAFrozenOneIsNot) {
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

TEST(SessionTest, ARankThatFinishesFirstStrandsNoOne) {
  ForSeeds(60, [](uint64_t seed) {
    SimulatedJob job(seed, static_cast<int>(seed % 4 + 3));
    ASSERT_TRUE(job.Connect());
    StartRandom(job, 3);
    job.AddReducer();  // So that it leaves in the middle of a change of epoch.
    SimulatedJob::Rank& first = job.rank(static_cast<int>(seed % 3));
    ASSERT_TRUE(job.simulation().RunUntil(
        [&] { return first.calls.back().requests.back().done() && first.session->Drain(); }));
    first.session->Close();
    EXPECT_TRUE(job.AllExact());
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
                      .lanes = static_cast<int>(seed / 5 % 2 + 1),
                      .mbps = seed % 4 == 0 ? 200U : 5000U});
    std::vector<SimulatedJob::Reducer*> reducers;
    for (uint64_t i = 0; i < seed / 10 % 3; ++i) reducers.push_back(&job.AddReducer(2000));
    ASSERT_TRUE(job.Connect());
    const auto work = [&] {
      for (int i = 0; i < 2; ++i)
        job.StartAll(Sum(1 + job.simulation().Random(job.large_bytes() / 3)));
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
      const std::string error = job.rank(rank).session->status().ToString();
      const auto named = [&](int culprit) {
        return absl::StrContains(error, absl::StrCat("lost rank ", culprit)) ||
               absl::StrContains(error, absl::StrCat("rank ", culprit, " has not"));
      };
      EXPECT_TRUE(std::ranges::any_of(culprits, named)) << "rank " << rank << ": " << error;
    }
  });
}

}  // namespace
}  // namespace weft::collnet
