// Groups on links that are not what they report, in the simulation.
#include <algorithm>
#include <cstdint>
#include <vector>

#include "collnet/testing/scenarios.h"
#include "collnet/testing/simulated_job.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace weft::collnet {
namespace {

using testing::AllOf;
using testing::HasSubstr;

// So slow that a sample's quarter of a second is little data.
constexpr uint32_t kMbps = 8;
constexpr uint32_t kRingBytes = 16 << 10;
constexpr transport::Simulation::Faults kLinks = {.max_delay = 50 * kMicrosecond, .mbps = kMbps};

// Steps for that long, and returns the steps of a second.
double Train(SimulatedJob& job, Nanos span) {
  const Nanos start = job.simulation().now();
  int steps = 0;
  for (; job.simulation().now() - start < span; ++steps) {
    job.StartAll({.kind = Kind::kAllreduce, .type = DataType::kInt64, .count = 128 << 10});
    if (!job.Finish()) return 0;
  }
  return steps * static_cast<double>(kSecond) / static_cast<double>(job.simulation().now() - start);
}

double WithoutReducers(int ranks) {
  SimulatedJob job(1, ranks, kLinks, kRingBytes);
  EXPECT_TRUE(job.Connect());
  return Train(job, 2 * kSecond);
}

TEST(RatesTest, SharesStayAsTheyAreOnASteadyNetwork) {
  for (const int reducers : {0, 1, 2, 4}) {
    SimulatedJob job(1, 4, kLinks, kRingBytes);
    for (int i = 0; i < reducers; ++i) job.AddReducer(kMbps);
    ASSERT_TRUE(job.Connect());
    Train(job, 8 * kSecond);
    EXPECT_EQ(job.rank(1).observed.epoch, 0) << reducers;
    EXPECT_EQ(job.rank(0).observed.troubled_reducer, "") << reducers;
  }
}

TEST(RatesTest, AReducerThatSlowsIsLeftAsideAndUsedAgainOnceItIsWell) {
  const double alone = WithoutReducers(4);
  for (const int reducers : {1, 4}) {
    SimulatedJob job(1, 4, kLinks, kRingBytes);
    const SimulatedJob::Reducer& slow = job.AddReducer(kMbps);
    for (int i = 1; i < reducers; ++i) job.AddReducer(kMbps);
    ASSERT_TRUE(job.Connect());
    const double well = Train(job, 2 * kSecond);
    slow.node->SetPace(0.05);
    Train(job, 60 * kSecond);
    EXPECT_GE(Train(job, 40 * kSecond), 0.97 * alone) << reducers;
    EXPECT_NE(job.rank(0).observed.troubled_reducer, "") << reducers;
    slow.node->SetPace(1);
    Train(job, 130 * kSecond);
    EXPECT_GE(Train(job, 2 * kSecond), 0.98 * well) << reducers;
    EXPECT_EQ(job.rank(0).observed.troubled_reducer, "") << reducers;
    EXPECT_TRUE(job.AllExact());
  }
}

TEST(RatesTest, WhoeverMisreportsTheGainIsFound) {
  struct Case {
    uint32_t ranks_report;
    uint32_t reducers_report;
  };
  const double alone = WithoutReducers(5);
  for (const auto [ranks_report, reducers_report] :
       {Case{8, 200}, {200, 8}, {200, 200}, {1, 8}, {40, 1000}}) {
    SimulatedJob job(1, 5, {.max_delay = kLinks.max_delay, .mbps = ranks_report}, kRingBytes);
    const double pace = 1.0 * kMbps / ranks_report;
    for (int rank = 0; rank < job.size(); ++rank) job.rank(rank).node->SetPace(pace);
    for (int i = 0; i < 2; ++i) job.AddReducer(reducers_report).node->SetPace(pace);
    ASSERT_TRUE(job.Connect());
    Train(job, 20 * kSecond);
    const uint32_t epoch = job.rank(1).observed.epoch;
    EXPECT_GE(Train(job, 8 * kSecond), 1.15 * alone) << ranks_report << ", " << reducers_report;
    EXPECT_EQ(job.rank(1).observed.epoch, epoch) << ranks_report << ", " << reducers_report;
  }
}

TEST(RatesTest, APathThatDropsLargeWritesIsNamedInTime) {
  SimulatedJob job(1, 3, {}, kRingBytes);
  ASSERT_TRUE(job.Connect());
  job.simulation().SetTap([&](auto& from, auto& to, auto bytes, size_t /*attached*/) {
    return &from == job.rank(1).node && &to == job.rank(2).node && bytes.size() > 1500;
  });
  job.StartAll(Sum(20000));
  ASSERT_TRUE(job.Finish(31 * kSecond));
  EXPECT_THAT(job.Outcome(0).ToString(),
              AllOf(HasSubstr("rank 1 gave up on rank 2"), HasSubstr("MTU")));
}

TEST(RatesTest, ALateRankIsNoBrokenPath) {
  SimulatedJob job(1, 3, {}, 4096);
  job.AddReducer();
  ASSERT_TRUE(job.Connect());
  for (const int rank : {0, 1}) job.Start(rank, Sum(20000));
  Pass(job, 100 * kSecond);
  job.Start(2, Sum(20000));
  EXPECT_TRUE(job.AllExact());
  EXPECT_TRUE(job.rank(0).observed.fallbacks.empty());
}

// Reducers slow down, go mute and come back, and ranks slow down, while calls are outstanding.
TEST(RatesTest, SlowMuteAndReturningPeersChangeNoBit) {
  int moved = 0;
  int jobs = 0;
  ForSeeds(40, [&](uint64_t seed) {
    SimulatedJob job(seed, static_cast<int>(seed % 2 + 3), {.mbps = 1}, 4096);
    transport::Simulation& simulation = job.simulation();
    std::vector<transport::SimulatedNode*> reducers;
    for (uint64_t count = 1 + simulation.Random(2); count > 0; --count)
      reducers.push_back(job.AddReducer(seed % 3 == 0 ? 20 : 1).node);
    ASSERT_TRUE(job.Connect());
    const auto moment = [&](Nanos within) { return static_cast<Nanos>(simulation.Random(within)); };
    transport::SimulatedNode* const slow =
        simulation.Chance(0.7) ? reducers[0] : job.rank(static_cast<int>(seed % job.size())).node;
    simulation.Schedule(moment(kSecond), [slow] { slow->SetPace(0.2); });
    simulation.Schedule(kSecond + moment(4 * kSecond), [slow] { slow->SetPace(1); });
    // Mute: its heartbeats pass, and its data does not. Some outlast the ranks' patience.
    const Nanos from = simulation.now() + moment(3 * kSecond);
    const Nanos until = from + (simulation.Chance(0.5) ? moment(8 * kSecond) : 0);
    const bool inward = simulation.Chance(0.5);
    simulation.SetTap([&, from, until, inward](auto& sender, auto& receiver, auto, size_t) {
      return (inward ? &receiver : &sender) == reducers.back() && simulation.now() >= from &&
             simulation.now() < until;
    });
    for (int call = 0; call < 14; ++call)
      job.StartAll({.kind = Kind::kAllreduce, .type = DataType::kFloat64, .count = 2000});
    EXPECT_TRUE(job.AllExact());
    moved +=
        static_cast<int>(job.rank(1).observed.epoch > 0 && job.rank(1).observed.fallbacks.empty());
    ++jobs;
  });
  EXPECT_GE(moved, jobs / 10) << "shares hardly moved";
}

}  // namespace
}  // namespace weft::collnet
