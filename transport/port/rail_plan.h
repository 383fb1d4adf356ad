// From devices to rails, and from the lane planner's lanes to pairs of rails. Pure.
#ifndef WEFT_TRANSPORT_PORT_RAIL_PLAN_H_
#define WEFT_TRANSPORT_PORT_RAIL_PLAN_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "transport/channel/lane.h"
#include "transport/discovery/discovery.h"
#include "transport/network.h"
#include "transport/planner/offer.h"
#include "transport/port/handshake.h"

namespace weft::transport {

// The devices of a port, each with a path for each of its rails. The first is `options.device`, or
// the discovery's first, and the rest follow it there.
LaneOffer OfferLanes(const Discovery& discovery, const PortOptions& options, int rails_per_device);

// Rails take the devices in turn.
inline size_t RailCount(const LaneOffer& offer) {
  return offer.devices.size() * offer.devices[0].paths;
}

// Of the devices that are not too slow to be given a lane.
uint32_t TotalMbps(const LaneOffer& offer);

struct RailPlan {
  std::vector<Route> routes;             // With no lanes yet.
  std::vector<std::string> description;  // A line for each route, then for what was left out.
  uint64_t fingerprint = 0;
  bool has_more = false;  // Slow lanes were left out, which a later generation takes.
};

// The same routes at both ends, in the same order. `remote` need not be trusted.
absl::StatusOr<RailPlan> PlanRails(LaneOffer local, LaneOffer remote);
// The same, once `path` is known to work. What the offers suggest is only a guess, so it always has
// a route. Addresses that both ends have, as idle bridges do, cannot join two hosts, and get none.
absl::StatusOr<RailPlan> PlanRails(const PortKeys& local, const PortKeys& remote, const Path& path);

// Where a port listens for control links: as many of this host's addresses as its handle holds.
std::vector<base::Address> ListenAddresses(const Discovery& discovery, const PortOptions& options);

}  // namespace weft::transport

#endif  // WEFT_TRANSPORT_PORT_RAIL_PLAN_H_
