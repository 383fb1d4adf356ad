#include "tools/scale/link_model.h"

#include "collnet/plan/forecast.h"
#include "gtest/gtest.h"

namespace weft::scale {
namespace {

constexpr uint64_t kMiB = 1 << 20;

TEST(LinkModelTest, LargeMessagesComeCloseToWhatTheLinksAllow) {
  for (const auto& [ranks, reducers] : {std::pair(4, 0), {4, 2}, {8, 8}, {33, 7}}) {
    const double bound = collnet::Predict({ranks, 1000, reducers, 1000}, 64 * kMiB).seconds;
    const Outcome outcome = Simulate(
        {.ranks = ranks, .reducers = reducers, .link_mbps = 1000, .call_bytes = 64 * kMiB});
    EXPECT_GE(outcome.seconds, bound) << ranks << " + " << reducers;
    EXPECT_LE(outcome.seconds, 1.1 * bound) << ranks << " + " << reducers;
  }
}

TEST(LinkModelTest, SmallMessagesTakeOneHopInSmallGroupsAndTwoInLargeOnes) {
  for (const auto& [ranks, hops] : {std::pair(2, 1), {8, 1}, {9, 2}, {1024, 2}}) {
    const Outcome outcome =
        Simulate({.ranks = ranks, .link_mbps = 400'000, .latency = kMillisecond, .call_bytes = 8});
    EXPECT_NEAR(outcome.seconds, hops * 1e-3, 1e-5) << ranks;
  }
}

TEST(LinkModelTest, CallsInFlightHideLatency) {
  Scenario scenario{.ranks = 4,
                    .reducers = 4,
                    .link_mbps = 100'000,
                    .latency = kMillisecond,
                    .call_bytes = 32 << 10,
                    .calls = 8};
  EXPECT_NEAR(Simulate(scenario).seconds, 16e-3, 1e-4);
  scenario.depth = 8;
  EXPECT_NEAR(Simulate(scenario).seconds, 2e-3, 1e-4);
}

}  // namespace
}  // namespace weft::scale
