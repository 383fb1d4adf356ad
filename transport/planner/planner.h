// Chooses the lanes between two ends. A pure function, so each end runs it and both get one plan.
//
// A *link* is a pair of devices, one at each end, that reach each other and share a memory type.
// Its speed is the slower device's, and that one number both ranks and filters it. A *lane* is a
// link with one path of each device; no path is in two lanes.
//
//  1. Cover: every memory type gets its best link. If the limit, or a device that both need, rules
//     that out, the cover is the one whose slowest type is fastest.
//  2. Filter: a link is of no further use to a type whose best link is over kSlowRatio times
//  faster.
//  3. Fill: up to the limit, add the lane whose devices carry the fewest so far. Among those, take
//     the fastest, then the nearest to the GPUs.
//
// Links are listed once for all types, so a device that serves several costs one lane.
#ifndef WEFT_TRANSPORT_PLANNER_PLANNER_H_
#define WEFT_TRANSPORT_PLANNER_PLANNER_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "transport/planner/offer.h"

namespace weft::transport {

inline constexpr uint32_t kSlowRatio = 4;

struct LaneEnd {
  uint16_t device = 0;  // An index into that end's LaneOffer::devices.
  uint16_t path = 0;    // A device's paths are taken in order, from 0.

  bool operator==(const LaneEnd&) const = default;
};

struct PlannedLane {
  LaneEnd local;
  LaneEnd remote;
  Medium medium = Medium::kFabric;
  MemoryTypes memory = 0;  // What it is to carry; never empty.
  uint32_t mbps = 0;       // The link's speed. Lanes on one device share that device's.
  bool routed = false;

  bool operator==(const PlannedLane&) const = default;
};

struct LanePlan {
  // In the same order at both ends, and never empty. The first that has a type is its best.
  std::vector<PlannedLane> lanes;
  // For people: a line for each device, at either end, that has a path without a lane, saying why.
  std::vector<std::string> left_out;
  // Equal at both ends, unless their builds plan differently.
  uint64_t fingerprint = 0;
};

// A memory type that no link carries gets no lane. Fails if there is no link at all, or if the
// limit would starve a type that has one. `remote` need not be trusted.
absl::StatusOr<LanePlan> PlanLanes(const LaneOffer& local, const LaneOffer& remote);

// Such as "eth0/0 -> eth1/0, 25000 Mbit/s, host+cuda".
std::string Describe(const PlannedLane& lane, const LaneOffer& local, const LaneOffer& remote);

}  // namespace weft::transport

#endif  // WEFT_TRANSPORT_PLANNER_PLANNER_H_
