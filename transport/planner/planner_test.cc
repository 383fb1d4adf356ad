#include "transport/planner/planner.h"

#include <algorithm>
#include <array>
#include <random>
#include <set>

#include "absl/strings/str_cat.h"
#include "base/encoding.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace weft::transport {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr MemoryTypes kBoth = kHostMemory | kCudaMemory;
constexpr std::array<MemoryTypes, 2> kTypes = {kHostMemory, kCudaMemory};

LaneDevice Nic(int number, uint32_t mbps, uint16_t paths = 1, MemoryTypes memory = kHostMemory) {
  return {.name = absl::StrCat("nic", number), .mbps = mbps, .paths = paths, .memory = memory};
}

LaneDevice Ipc(uint32_t mbps) {
  return {.name = "ipc", .medium = Medium::kCudaIpc, .mbps = mbps, .memory = kCudaMemory};
}

LaneDevice On(std::string network, LaneDevice device, bool routed = false) {
  device.network = std::move(network);
  device.routed = routed;
  return device;
}

std::vector<std::string> Lines(const LaneOffer& local, const LaneOffer& remote) {
  const absl::StatusOr<LanePlan> plan = PlanLanes(local, remote);
  if (!plan.ok()) return {"no plan"};
  std::vector<std::string> lines;
  for (const PlannedLane& lane : plan->lanes) lines.push_back(Describe(lane, local, remote));
  return lines;
}

// As reported against UCX, where the host lanes took the whole limit; and at its later limit.
TEST(PlannerTest, HostLanesDoNotCrowdOutCudaIpc) {
  for (const int nics : {8, 40}) {
    LaneOffer offer{.max_lanes = static_cast<uint16_t>(nics == 8 ? 16 : 64)};
    for (int i = 0; i < nics; ++i) offer.devices.push_back(Nic(i, 400'000, 2));
    offer.devices.push_back(Ipc(50'000));
    const std::vector<std::string> lines = Lines(offer, offer);
    ASSERT_EQ(lines.size(), offer.max_lanes);
    EXPECT_EQ(lines[1], "ipc/0 -> ipc/0, 50000 Mbit/s, cuda");
    for (int i = 0; i < nics; ++i) {
      EXPECT_THAT(lines, Contains(HasSubstr(absl::StrCat("nic", i, "/0 -> nic", i, "/0"))));
    }
    EXPECT_THAT(PlanLanes(offer, offer)->left_out,
                Contains(absl::StrCat("nic7, 1 of 2 paths: the limit of ", offer.max_lanes,
                                      " lanes is reached")));
  }
}

TEST(PlannerTest, SharedNicIsOneLaneAndDisplacesIpcOnlyAtALimitOfOne) {
  LaneOffer offer{{Nic(0, 100, 1, kBoth), Ipc(900)}, 2};
  EXPECT_THAT(Lines(offer, offer), ElementsAre("ipc/0 -> ipc/0, 900 Mbit/s, cuda",
                                               "nic0/0 -> nic0/0, 100 Mbit/s, host"));
  offer.max_lanes = 1;
  EXPECT_THAT(Lines(offer, offer), ElementsAre("nic0/0 -> nic0/0, 100 Mbit/s, host+cuda"));
  offer.devices[0].memory = kHostMemory;
  EXPECT_THAT(PlanLanes(offer, offer).status().message(),
              HasSubstr("a limit of 1 lanes cannot carry host+cuda memory"));
}

TEST(PlannerTest, FilterComparesWithTheBestOfTheSameType) {
  const LaneOffer offer{{Nic(0, 10), Nic(1, 30), Nic(2, 100), Ipc(900)}};
  EXPECT_EQ(Lines(offer, offer).size(), 3);
  EXPECT_THAT(PlanLanes(offer, offer)->left_out,
              ElementsAre("nic0: 10 Mbit/s is under 1/4 of the best link's 100",
                          "peer's nic0: 10 Mbit/s is under 1/4 of the best link's 100"));
}

TEST(PlannerTest, NearnessDecidesOnlyBetweenEqualSpeeds) {
  LaneOffer offer{{Nic(0, 100), Nic(1, 100), Nic(2, 20)}, 1};
  offer.devices[0].distance = 3;
  offer.devices[1].distance = 2;
  EXPECT_THAT(Lines(offer, offer), ElementsAre("nic1/0 -> nic1/0, 100 Mbit/s, host"));
}

TEST(PlannerTest, OneFastNicFacesSeveralSlowOnes) {
  const LaneOffer one{{Nic(0, 100, 3)}};
  const LaneOffer four{{Nic(0, 25, 3), Nic(1, 25, 3), Nic(2, 25, 3), Nic(3, 25, 3)}};
  EXPECT_THAT(Lines(one, four),
              ElementsAre(HasSubstr("nic0/0 -> nic0/0"), HasSubstr("nic0/1 -> nic1/0"),
                          HasSubstr("nic0/2 -> nic2/0")));
  EXPECT_THAT(PlanLanes(one, four)->left_out,
              Contains("peer's nic3: the devices that it could use at the other end have no path "
                       "left"));
}

TEST(PlannerTest, RoutesOnlyWhenNoSubnetIsShared) {
  const LaneOffer here{{On("10.0.0.0/24", Nic(0, 100), true), On("10.0.1.0/24", Nic(1, 0))}};
  LaneOffer there{{On("10.9.0.0/24", Nic(0, 100), true), On("10.0.1.0/24", Nic(1, 0))}};
  EXPECT_THAT(Lines(here, there), ElementsAre("nic1/0 -> nic1/0, 10000 Mbit/s, host"));
  there.devices.pop_back();
  EXPECT_THAT(Lines(here, there), ElementsAre("nic0/0 -> nic0/0, 100 Mbit/s, host, routed"));
  there.devices[0].routed = false;
  EXPECT_THAT(PlanLanes(here, there).status().message(),
              HasSubstr("[nic1: the other end has no device on 10.0.1.0/24]"));
}

TEST(PlannerTest, SurvivesNonsenseFromThePeer) {
  const LaneOffer here{{Nic(0, 100), On("a", Ipc(900))}};
  LaneOffer there{{Nic(0, UINT32_MAX, UINT16_MAX, 0xff),
                   Nic(1, 100, 0),
                   Nic(2, 100, 1, 0x80),
                   On("b", Ipc(900), true),
                   {.name = "\x1b[2J", .medium = Medium{9}}}};
  EXPECT_THAT(Lines(here, there), ElementsAre("nic0/0 -> nic0/0, 100 Mbit/s, host"));
  const LanePlan plan = *PlanLanes(here, there);
  EXPECT_THAT(plan.left_out, Contains("ipc: the other end is on another host"));
  EXPECT_THAT(plan.left_out, Contains("peer's nic1: it has no path"));
  EXPECT_THAT(plan.left_out, Contains(HasSubstr("nic2: it shares no memory type")));
  EXPECT_THAT(plan.left_out, testing::Each(testing::Not(HasSubstr("\x1b"))));
  there.max_lanes = 0;
  EXPECT_FALSE(PlanLanes(here, there).ok());
  there.devices.resize(LaneOffer::kMaxDevices + 1);
  EXPECT_THAT(PlanLanes(here, there).status().message(), HasSubstr("129 devices"));
}

// Two ends drawn from few values, so that ties and clashes are common.
struct Case {
  explicit Case(int seed) : random(seed), a(Offer()), b(Pick(8) == 0 ? a : Offer()) {}

  int Pick(int count) { return static_cast<int>(random() % count); }

  LaneDevice RandomNic(int number) {
    constexpr std::array<uint32_t, 7> kSpeeds = {0, 1000, 10000, 25000, 25000, 100000, 100000};
    LaneDevice nic = Nic(number, kSpeeds[Pick(7)], 1 + Pick(5) / 3, Pick(2) ? kBoth : kHostMemory);
    nic.distance = Pick(3);
    return On(absl::StrCat("net", Pick(3)), nic, Pick(2) == 0);
  }

  LaneOffer Offer() {
    LaneOffer offer{.max_lanes = static_cast<uint16_t>(1 + Pick(8))};
    for (int i = Pick(6); i > 0; --i) offer.devices.push_back(RandomNic(i));
    const std::string host = Pick(4) == 0 ? "far" : "near";
    if (Pick(2) == 0) offer.devices.push_back(On(host, Ipc(Pick(2) ? 900'000 : 5000)));
    if (Pick(3) == 0) {
      offer.devices.push_back(
          {.name = "mapped", .medium = Medium::kMapped, .mbps = 80'000, .network = host});
    }
    return offer;
  }

  size_t limit() const { return std::min(a.max_lanes, b.max_lanes); }

  std::mt19937 random;
  LaneOffer a;
  LaneOffer b;
};

void ForEachCase(auto check) {
  for (int seed = 0; seed < 5000 && !testing::Test::HasFailure(); ++seed) {
    SCOPED_TRACE(absl::StrCat("seed ", seed));
    Case drawn(seed);
    check(drawn);
  }
}

// Every lane that the rules of offer.h allow, written apart from the planner.
std::vector<PlannedLane> AllLanes(const Case& c) {
  std::vector<PlannedLane> lanes;
  MemoryTypes direct = 0;
  for (const bool routed : {false, true}) {
    for (size_t i = 0; i < c.a.devices.size() * c.b.devices.size(); ++i) {
      const auto local = static_cast<uint16_t>(i / c.b.devices.size());
      const auto remote = static_cast<uint16_t>(i % c.b.devices.size());
      const LaneDevice& x = c.a.devices[local];
      const LaneDevice& y = c.b.devices[remote];
      const MemoryTypes memory = x.memory & y.memory;
      if (x.medium != y.medium || memory == 0 || (x.network != y.network) != routed) continue;
      if (routed && !(x.routed && y.routed && (memory & ~direct) != 0)) continue;
      if (!routed) direct |= memory;
      const uint32_t mbps = std::min(x.mbps ? x.mbps : 10000, y.mbps ? y.mbps : 10000);
      for (uint16_t p = 0; p < x.paths; ++p) {
        for (uint16_t q = 0; q < y.paths; ++q) {
          lanes.push_back({{local, p}, {remote, q}, x.medium, memory, mbps, routed});
        }
      }
    }
  }
  return lanes;
}

uint32_t Best(const std::vector<PlannedLane>& lanes, MemoryTypes type) {
  uint32_t best = 0;
  for (const PlannedLane& lane : lanes) best = std::max(best, lane.memory & type ? lane.mbps : 0);
  return best;
}

uint64_t Total(const absl::StatusOr<LanePlan>& plan, MemoryTypes type) {
  uint64_t total = 0;
  if (!plan.ok()) return total;
  for (const PlannedLane& lane : plan->lanes) total += lane.memory & type ? lane.mbps : 0;
  return total;
}

// The speeds of the worse- and the better-served type; zeros if one that could be served is not.
std::pair<uint32_t, uint32_t> Worth(const std::vector<PlannedLane>& lanes,
                                    const std::vector<PlannedLane>& all) {
  std::multiset<uint32_t> speeds;
  for (const MemoryTypes type : kTypes) {
    if (Best(all, type) != 0) speeds.insert(Best(lanes, type));
  }
  if (speeds.empty() || speeds.contains(0)) return {};
  return {*speeds.begin(), *speeds.rbegin()};
}

bool SharePath(const PlannedLane& x, const PlannedLane& y) {
  return x.local == y.local || x.remote == y.remote;
}

TEST(PlannerPropertyTest, NoTypeStarvesAndBruteForceFindsNoBetterCover) {
  int plans = 0;
  int starved = 0;
  ForEachCase([&](Case& c) {
    const std::vector<PlannedLane> all = AllLanes(c);
    std::pair<uint32_t, uint32_t> best;
    for (const PlannedLane& x : all) {
      best = std::max(best, Worth({x}, all));
      for (const PlannedLane& y : all) {
        if (c.limit() >= 2 && !SharePath(x, y)) best = std::max(best, Worth({x, y}, all));
      }
    }
    const absl::StatusOr<LanePlan> plan = PlanLanes(c.a, c.b);
    ASSERT_EQ(plan.ok(), best.first != 0) << plan.status();
    starved += !plan.ok() && !all.empty();
    if (!plan.ok()) return;
    ++plans;
    std::vector<PlannedLane> first = plan->lanes;
    first.resize(std::min<size_t>(first.size(), 2));
    EXPECT_EQ(Worth(first, all), best);
  });
  EXPECT_GT(plans, 2500);
  EXPECT_GT(starved, 10);
}

TEST(PlannerPropertyTest, OrderOfDevicesAndOfTypesDecidesNothing) {
  ForEachCase([](Case& c) {
    const std::vector<std::string> before = Lines(c.a, c.b);
    const absl::StatusOr<LanePlan> plan = PlanLanes(c.a, c.b);
    std::ranges::shuffle(c.a.devices, c.random);
    std::ranges::shuffle(c.b.devices, c.random);
    EXPECT_EQ(Lines(c.a, c.b), before);
    for (LaneOffer* offer : {&c.a, &c.b}) {
      for (LaneDevice& device : offer->devices) device.memory ^= device.memory == kBoth ? 0 : kBoth;
    }
    const absl::StatusOr<LanePlan> swapped = PlanLanes(c.a, c.b);
    ASSERT_EQ(swapped.ok(), plan.ok());
    if (!plan.ok()) return;
    EXPECT_EQ(Best(swapped->lanes, kHostMemory), Best(plan->lanes, kCudaMemory));
    EXPECT_EQ(Best(swapped->lanes, kCudaMemory), Best(plan->lanes, kHostMemory));
  });
}

TEST(PlannerPropertyTest, OneSpeedRanksAndFiltersAndNoSlotIsWasted) {
  ForEachCase([](Case& c) {
    const absl::StatusOr<LanePlan> plan = PlanLanes(c.a, c.b);
    if (!plan.ok()) return;
    const std::vector<PlannedLane> all = AllLanes(c);
    for (const MemoryTypes type : kTypes) {
      const auto fast = [&](const PlannedLane& lane) {
        return lane.mbps * kSlowRatio >= Best(all, type);
      };
      bool first = true;
      for (const PlannedLane& lane : plan->lanes) {
        if ((lane.memory & type) == 0) continue;
        EXPECT_TRUE(first ? lane.mbps == Best(plan->lanes, type) : fast(lane));
        first = false;
      }
      if (plan->lanes.size() == c.limit()) continue;
      for (const PlannedLane& other : all) {
        if ((other.memory & type) == 0 || !fast(other)) continue;
        EXPECT_TRUE(std::ranges::any_of(
            plan->lanes, [&](const PlannedLane& lane) { return SharePath(lane, other); }));
      }
    }
  });
}

TEST(PlannerPropertyTest, LanesAreAllowedAndDisjointAndTheRestIsExplained) {
  ForEachCase([](Case& c) {
    const absl::StatusOr<LanePlan> plan = PlanLanes(c.a, c.b);
    if (!plan.ok()) return;
    const std::vector<PlannedLane> all = AllLanes(c);
    EXPECT_LE(plan->lanes.size(), c.limit());
    for (const PlannedLane& lane : plan->lanes) {
      EXPECT_NE(lane.memory, 0);
      EXPECT_TRUE(std::ranges::any_of(all, [&](PlannedLane allowed) {
        allowed.memory &= lane.memory;
        return allowed == lane;
      }));
      EXPECT_EQ(std::ranges::count_if(plan->lanes, [&](auto& y) { return SharePath(lane, y); }), 1);
    }
    for (size_t i = 0; i < c.a.devices.size(); ++i) {
      const LaneDevice& device = c.a.devices[i];
      const auto used =
          std::ranges::count(plan->lanes, i, [](auto& lane) { return size_t{lane.local.device}; });
      EXPECT_EQ(std::ranges::count_if(plan->left_out,
                                      [&](auto& line) { return line.starts_with(device.name); }),
                used < device.paths);
    }
  });
}

TEST(PlannerPropertyTest, BothEndsReachOnePlanFromWhatCrossesTheWire) {
  ForEachCase([](Case& c) {
    const auto sent = [](const LaneOffer& offer) {
      return base::Decode<LaneOffer>(base::Encode(offer)).value_or(LaneOffer{});
    };
    const absl::StatusOr<LanePlan> here = PlanLanes(c.a, sent(c.b));
    absl::StatusOr<LanePlan> there = PlanLanes(c.b, sent(c.a));
    ASSERT_EQ(here.ok(), there.ok());
    if (!here.ok()) return;
    for (PlannedLane& lane : there->lanes) std::swap(lane.local, lane.remote);
    EXPECT_TRUE(here->lanes == there->lanes);
    EXPECT_EQ(here->fingerprint, there->fingerprint);
  });
}

TEST(PlannerPropertyTest, MoreLanesOrAnotherHostNicTakeNothingAway) {
  ForEachCase([](Case& c) {
    const absl::StatusOr<LanePlan> before = PlanLanes(c.a, c.b);
    LaneOffer a = c.a;
    LaneOffer b = c.b;
    a.max_lanes = b.max_lanes = c.limit() + 1;
    const absl::StatusOr<LanePlan> raised = PlanLanes(a, b);
    if (before.ok() && raised.ok() && before->lanes != raised->lanes) {
      EXPECT_NE(before->fingerprint, raised->fingerprint);
    }
    c.a.devices.push_back(c.RandomNic(9));
    c.a.devices.back().memory = kHostMemory;
    const absl::StatusOr<LanePlan> grown = PlanLanes(c.a, c.b);
    for (const MemoryTypes type : kTypes) {
      EXPECT_GE(Total(raised, type), Total(before, type));
      // At a limit of one, a NIC that first makes host memory reachable is one type too many.
      if (Total(before, type) > 0 && (c.limit() > 1 || Total(before, kHostMemory) > 0)) {
        EXPECT_GT(Total(grown, type), 0);
      }
    }
  });
}

}  // namespace
}  // namespace weft::transport
