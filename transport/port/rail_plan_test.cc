#include "transport/port/rail_plan.h"

#include <set>

#include "gtest/gtest.h"

namespace weft::transport {
namespace {

LaneOffer Offer(int devices, int rails_per_device, uint32_t mbps = 25000) {
  Discovery discovery;
  for (int i = 0; i < devices; ++i)
    discovery.devices.push_back({.name = "nic" + std::to_string(i), .mbps = mbps});
  return OfferLanes(discovery, {}, rails_per_device);
}

TEST(RailPlanTest, UnequalEndsMirrorEachOtherAndUseEveryRail) {
  for (int shape = 0; shape < 256; ++shape) {
    SCOPED_TRACE(shape);
    const LaneOffer here = Offer(shape % 4 + 1, shape / 4 % 4 + 1);
    const LaneOffer there = Offer(shape / 16 % 4 + 1, shape / 64 + 1);
    const RailPlan out = *PlanRails(here, there);
    const RailPlan back = *PlanRails(there, here);
    ASSERT_EQ(out.fingerprint, back.fingerprint);
    ASSERT_EQ(out.routes.size(), back.routes.size());
    std::set<int> rails;
    for (size_t i = 0; i < out.routes.size(); ++i) {
      EXPECT_EQ(out.routes[i].rail, back.routes[i].rail_there);
      rails.insert(out.routes[i].rail);
    }
    EXPECT_EQ(rails.size(), RailCount(here));
  }
}

TEST(RailPlanTest, RefusesAnOfferWithNoRailsOrTooMany) {
  LaneOffer odd = Offer(2, 1);
  for (const uint16_t paths : {0, 9}) {
    odd.devices[0].paths = paths;
    EXPECT_FALSE(PlanRails(Offer(1, 1), odd).ok());
  }
  EXPECT_FALSE(PlanRails(Offer(1, 1), {}).ok());
}

TEST(RailPlanTest, ADeviceThatGetsNoLaneAddsNoSpeed) {
  LaneOffer offer = Offer(3, 2, 100000);
  offer.devices[2].mbps = 1000;
  EXPECT_EQ(TotalMbps(offer), 200000);
}

}  // namespace
}  // namespace weft::transport
