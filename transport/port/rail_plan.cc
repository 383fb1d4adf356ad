#include "transport/port/rail_plan.h"

#include <algorithm>
#include <span>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "transport/link/listen_handle.h"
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
  // Beside a device that knows its speed, one that does not is more likely a bridge than a NIC.
  const uint64_t best = std::ranges::max(offer.devices, {}, &LaneDevice::mbps).mbps;
  if (best == 0) return LaneDevice::kAssumedMbps;
  uint64_t total = 0;
  for (const LaneDevice& device : offer.devices) {
    if (uint64_t{device.mbps} * kSlowRatio >= best) total += device.mbps;
  }
  return std::min<uint64_t>(total, INT32_MAX);
}

namespace {

// Devices whose bit is set in that end's mask get no route.
absl::StatusOr<RailPlan> PlanWithout(LaneOffer local, uint32_t local_mask, LaneOffer remote,
                                     uint32_t remote_mask) {
  if (remote.devices.empty() || RailCount(remote) == 0 || RailCount(remote) > kMaxRails) {
    return absl::DataLossError("it offers an impossible number of rails");
  }
  const size_t rails_here = RailCount(local);
  const size_t rails_there = RailCount(remote);
  // An end with fewer rails uses each for several lanes, so that none of the other's stands idle.
  const auto stretch = [](LaneOffer& offer, uint32_t mask, size_t own, size_t other) {
    const size_t paths = offer.devices[0].paths * ((other + own - 1) / own);
    for (size_t i = 0; i < offer.devices.size(); ++i)
      offer.devices[i].paths = (mask >> i & 1) != 0 ? 0 : static_cast<uint16_t>(paths);
  };
  stretch(local, local_mask, rails_here, rails_there);
  stretch(remote, remote_mask, rails_there, rails_here);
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

LaneOffer WithoutSpeeds(LaneOffer offer) {
  for (LaneDevice& device : offer.devices) device.mbps = 0;
  return offer;
}

uint32_t AlsoAt(const PortKeys& keys, const PortKeys& other) {
  uint32_t mask = 0;
  for (size_t i = 0; i < keys.addresses.size(); ++i)
    mask |= static_cast<uint32_t>(std::ranges::count(other.addresses, keys.addresses[i]) > 0) << i;
  return mask;
}

}  // namespace

absl::StatusOr<RailPlan> PlanRails(LaneOffer local, LaneOffer remote) {
  return PlanWithout(std::move(local), 0, std::move(remote), 0);
}

absl::StatusOr<RailPlan> PlanRails(const PortKeys& local, const PortKeys& remote,
                                   const Path& path) {
  const bool apart = path.here != path.there;
  const uint32_t masked_here = apart ? AlsoAt(local, remote) : 0;
  const uint32_t masked_there = apart ? AlsoAt(remote, local) : 0;
  absl::StatusOr<RailPlan> plan =
      absl::UnimplementedError("the two ends have no IP family in common");
  if (local.protocol == remote.protocol) {
    plan = PlanWithout(local.offer, masked_here, remote.offer, masked_there);
    absl::StatusOr<RailPlan> widest = PlanWithout(WithoutSpeeds(local.offer), masked_here,
                                                  WithoutSpeeds(remote.offer), masked_there);
    if (plan.ok() && widest.ok() && widest->routes.size() > plan->routes.size()) {
      plan->has_more = true;
      if (local.generation > 0) plan = std::move(widest);
    }
  }
  const std::optional<size_t> here = local.RailAt(path.here);
  const std::optional<size_t> there = remote.RailAt(path.there);
  if (!here.has_value() || !there.has_value()) return plan;
  if (!plan.ok()) plan = RailPlan();
  const auto takes_it = [&](const Route& route) {
    return route.rail % local.addresses.size() == *here &&
           route.rail_there % remote.addresses.size() == *there;
  };
  if (std::ranges::any_of(plan->routes, takes_it)) return plan;
  plan->description.insert(
      plan->description.begin() + std::ssize(plan->routes),
      absl::StrCat(path.here.ToString(), " -> ", path.there.ToString(), ", found by trying"));
  plan->routes.push_back(
      {.rail = static_cast<uint8_t>(*here), .rail_there = static_cast<uint8_t>(*there)});
  return plan;
}

std::vector<base::Address> ListenAddresses(const Discovery& discovery, const PortOptions& options) {
  if (options.device != PortOptions::kEveryDevice)
    return {discovery.devices[options.device].address};
  std::vector<const Device*> ranked;
  for (size_t i = 0; i < discovery.candidates(); ++i) ranked.push_back(&discovery.candidate(i));
  std::ranges::stable_sort(ranked, {}, &Device::idle);
  // The other family gets a place early on, however many addresses the first has.
  constexpr ptrdiff_t kEarly = 3;
  const auto other = std::ranges::find_if(ranked, [&](const Device* device) {
    return device->address.version != ranked[0]->address.version;
  });
  if (other != ranked.end() && other - ranked.begin() > kEarly)
    std::rotate(ranked.begin() + kEarly, other, other + 1);

  std::vector<base::Address> addresses;
  for (const Device* device : ranked) {
    if (std::ranges::count(addresses, device->address) > 0) continue;
    addresses.push_back(device->address);
    if (!ListenHandle::Fit(addresses)) addresses.pop_back();
  }
  return addresses;
}

}  // namespace weft::transport
