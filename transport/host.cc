#include "transport/host.h"

#include <algorithm>
#include <utility>

#include "base/log.h"
#include "base/process.h"
#include "base/status.h"
#include "transport/port/rail_plan.h"

namespace weft::transport {

absl::StatusOr<std::unique_ptr<Host>> Host::Create(const HostOptions& options) {
  Wiring wiring{.ports = options.ports};
  WEFT_ASSIGN_OR_RETURN(wiring.discovery, Discover(options.discovery));
  const Discovery& discovery = wiring.discovery;
  base::LogInfo(Describe(discovery));
  // Most of a trainer's cores belong to its data loaders.
  const int share = static_cast<int>(base::UsableCpus() / 4);
  // What one core moves over TCP, and about where clouds cap a flow.
  constexpr uint32_t kMbpsPerStream = 10000;
  const auto needed = [&](uint32_t mbps) {
    return discovery.provider.starts_with("tcp")
               ? static_cast<int>((std::max(mbps, 1U) - 1) / kMbpsPerStream + 1)
               : 1;
  };
  wiring.rails_per_device =
      options.rails_per_device.value_or(std::min(needed(discovery.devices[0].mbps), 8));
  const uint32_t mbps = TotalMbps(OfferLanes(discovery, {}, 1));
  if (const int helpers = options.lane_threads.value_or(std::min(needed(mbps) - 1, share));
      helpers > 0) {
    wiring.helpers = std::make_shared<WorkerPool>(wiring, helpers);
  }
  return std::unique_ptr<Host>(
      new Host(std::move(wiring), options.threads > 0 ? options.threads : std::clamp(share, 1, 4)));
}

}  // namespace weft::transport
