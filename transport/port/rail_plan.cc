#include "transport/port/rail_plan.h"

#include <algorithm>
#include <span>

#include "base/status.h"
#include "transport/planner/planner.h"

namespace weft::transport {

LaneOffer OfferLanes(const Discovery& discovery, const PortOptions& options, int rails_per_device) {
  std::span<const Device> devices = discovery.devices;
  devices = options.device == PortOptions::kEveryDevice
                ? devices.first(std::min(devices.size(), kMaxRails))
                : devices.subspan(options.device, 1);
  const int paths = std::clamp((rails_per_device - 1) / options.rail_sharers + 1, 1,
                               static_cast<int>(kMaxRails / devices.size()));
  LaneOffer offer;
  for (const Device& device : devices) {
    offer.devices.push_back(
        {.name = device.name,
         .mbps = device.mbps,
         .paths = static_cast<uint16_t>(paths),
         .memory = static_cast<MemoryTypes>(kHostMemory | (device.device_memory ? kCudaMemory : 0)),
         .network = device.subnet,
         .routed = true,
         .distance = device.distance});
  }
  return offer;
}

uint32_t TotalMbps(const LaneOffer& offer) {
  const auto speed = [](const LaneDevice& device) {
    return device.mbps != 0 ? device.mbps : LaneDevice::kAssumedMbps;
  };
  const uint64_t best = speed(std::ranges::max(offer.devices, {}, speed));
  uint64_t total = 0;
  for (const LaneDevice& device : offer.devices) {
    if (uint64_t{speed(device)} * kSlowRatio >= best) total += speed(device);
  }
  return std::min<uint64_t>(total, INT32_MAX);
}

absl::StatusOr<RailPlan> PlanRails(LaneOffer local, LaneOffer remote) {
  if (remote.devices.empty() || RailCount(remote) == 0 || RailCount(remote) > kMaxRails) {
    return absl::DataLossError("it offers an impossible number of rails");
  }
  const size_t rails_here = RailCount(local);
  const size_t rails_there = RailCount(remote);
  // An end with fewer rails uses each for several lanes, so that none of the other's stands idle.
  const auto stretch = [](LaneOffer& offer, size_t own, size_t other) {
    const size_t paths = offer.devices[0].paths * ((other + own - 1) / own);
    for (LaneDevice& device : offer.devices) device.paths = static_cast<uint16_t>(paths);
  };
  stretch(local, rails_here, rails_there);
  stretch(remote, rails_there, rails_here);
  WEFT_ASSIGN_OR_RETURN(const LanePlan plan, PlanLanes(local, remote));

  RailPlan rails{.fingerprint = plan.fingerprint};
  for (const PlannedLane& lane : plan.lanes) {
    const Route route{
        .rail = static_cast<uint8_t>((lane.local.path * local.devices.size() + lane.local.device) %
                                     rails_here),
        .rail_there = static_cast<uint8_t>(
            (lane.remote.path * remote.devices.size() + lane.remote.device) % rails_there)};
    const auto same = [&](const Route& other) {
      return other.rail == route.rail && other.rail_there == route.rail_there;
    };
    if (std::ranges::any_of(rails.routes, same)) continue;
    rails.routes.push_back(route);
    rails.description.push_back(Describe(lane, local, remote));
  }
  for (const std::string& line : plan.left_out) rails.description.push_back("left out: " + line);
  return rails;
}

}  // namespace weft::transport
