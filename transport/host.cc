#include "transport/host.h"

#include <algorithm>
#include <utility>

#include "base/log.h"
#include "base/process.h"
#include "base/status.h"
#include "transport/port/rail_plan.h"

namespace weft::transport {

namespace {

Wiring WithoutHelpers(Wiring wiring) {
  wiring.helpers = nullptr;
  return wiring;
}

int ChooseStrands(const HostOptions& options, const Discovery& discovery, uint32_t mbps) {
  // What one core can send, receive and sum at once.
  constexpr uint32_t kMbpsPerStrand = 5000;
  // Each has rings of its own, and more would take over 256 MiB.
  constexpr int kMost = 6;
  // Each also takes listening ports, which a range that was sized for one may not have.
  constexpr int kAmplePorts = 1000;
  const bool few_ports =
      options.ports.first != 0 && options.ports.last - options.ports.first + 1 < kAmplePorts;
  if (!discovery.provider.starts_with("tcp") || few_ports) return 1;
  const auto needed = static_cast<int>((mbps + kMbpsPerStrand - 1) / kMbpsPerStrand);
  const auto affordable = static_cast<int>(base::UsableCpus() / 2 / options.local_ranks);
  return std::clamp(std::min(needed, affordable), 1, kMost);
}

}  // namespace

Host::Host(Wiring wiring, int threads, int strands)
    : workers_(std::move(wiring), threads),
      strand_workers_(WithoutHelpers(workers_.wiring()), strands - 1) {}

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
  const int strands = options.strands.value_or(ChooseStrands(options, discovery, mbps));
  return std::unique_ptr<Host>(new Host(
      std::move(wiring), options.threads > 0 ? options.threads : std::clamp(share, 1, 4), strands));
}

}  // namespace weft::transport
