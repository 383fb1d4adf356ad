#include "collnet/session/balancer.h"

#include <cstdint>

#include "gtest/gtest.h"

namespace weft::collnet {
namespace {

// Four ranks and a reducer, on links that report 500 Mbit/s and have long run as they promise.
class BalancerTest : public testing::Test {
 protected:
  BalancerTest() {
    balancer_.SetLink(500);
    balancer_.Add(0, "reducer", 500);
    Feed(100, 368, 16);
  }

  // Ranks answer in 16 ms.
  void Feed(int samples, double mbps, Nanos reducer_ms) {
    for (int i = 0; i < samples; ++i) {
      balancer_.OnSample({.mbps = mbps,
                          .ranks_answer = 16 * kMillisecond,
                          .reducers_answer = {{0, reducer_ms * kMillisecond}}});
    }
  }

  // What the reducer's link has to carry while the group runs as fast as a ring.
  double Load() const {
    const Epoch epoch = balancer_.Plan();
    const double weight = epoch.reducers[0].weight;
    return 4 * 327 * weight / (weight + 4.0 * epoch.rank_weight);
  }

  Balancer balancer_{4};
};

TEST_F(BalancerTest, TheFirstGuessFitsTheSlowLink) {
  Feed(2, 18, 150);
  EXPECT_LT(Load(), 25);
}

TEST_F(BalancerTest, AReducerThatWasCutIsSuspectedAgainThoughItDoesNotStandOut) {
  Feed(2, 18, 150);
  Feed(1, 328, 5);
  const double before = Load();
  Feed(2, 200, 20);
  EXPECT_LT(Load(), before / 2);
}

TEST_F(BalancerTest, ARightGuessThatMetABadSampleIsTriedAgain) {
  const double before = Load();
  Feed(3, 220, 150);
  ASSERT_EQ(Load(), before);
  for (int i = 0; i < 20 && Load() == before; ++i) Feed(1, 220, 150);
  EXPECT_LT(Load(), 0.7 * before);
}

TEST_F(BalancerTest, AHarmfulProbeDoesNotPassBesideADip) {
  Feed(2, 18, 150);
  Feed(8, 328, 5);
  const double before = Load();
  Feed(1, 262, 5);
  ASSERT_GT(Load(), before);
  Feed(1, 256, 20);
  EXPECT_EQ(Load(), before);
}

TEST_F(BalancerTest, AReducerIsCalledSlowOnlyOnceAProbeHasFailed) {
  Feed(2, 18, 150);
  Feed(1, 328, 5);
  const double cut = Load();
  while (Load() == cut) {
    ASSERT_EQ(balancer_.Slowest().name, "");
    Feed(1, 328, 5);
  }
  Feed(1, 200, 150);
  EXPECT_EQ(balancer_.Slowest().name, "reducer");
  EXPECT_LT(balancer_.Slowest().percent, 10);
}

}  // namespace
}  // namespace weft::collnet
