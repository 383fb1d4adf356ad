#include "transport/host.h"

#include <unistd.h>

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "base/encoding.h"
#include "base/log.h"
#include "base/process.h"
#include "base/status.h"
#include "transport/fabric/gpu_direct.h"
#include "transport/port/handshake.h"
#include "transport/port/rail_plan.h"

namespace weft::transport {
namespace {

// What one slow core can send, receive and sum at once.
constexpr uint32_t kMbpsPerStrand = 6500;
constexpr uint32_t kMbpsPerEncodingStrand = 4500;
// About where clouds cap a flow.
constexpr uint32_t kMbpsPerFlow = 10000;
// A virtual NIC may hide a fast link. Threads that find it slow only sleep.
constexpr uint32_t kMbpsIfUnknown = 50000;
constexpr int kMostRails = 8;
// tcp takes 16 MiB for each loop.
constexpr int kMostStrands = 8;

int ToFill(uint32_t mbps, uint32_t each) {
  return static_cast<int>(((mbps != 0 ? mbps : kMbpsIfUnknown) - 1) / each + 1);
}

// Each strand and flow takes listening ports, which a range that was sized for one may not have.
bool HasPortsToSpare(base::PortRange ports) {
  constexpr int kAmple = 1000;
  return ports.first == 0 || ports.last - ports.first + 1 >= kAmple;
}

// Pinned memory cannot be reclaimed, so a node that runs out of it kills a process with no word.
int RdmaEndpointsFor(int local_ranks) {
  constexpr int64_t kPinnedBytes = 110 << 20;  // By one of efa's, the hungriest.
  constexpr int64_t kLeast = 32;
  const int64_t memory = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  return static_cast<int>(std::max(kLeast, memory / 4 / std::max(1, local_ranks) / kPinnedBytes));
}

absl::StatusOr<Discovery> DiscoverAndCheck(DiscoveryOptions options) {
  WEFT_ASSIGN_OR_RETURN(Discovery discovery, Discover(options));
  const absl::Status direct = CheckGpuDirect(discovery);
  if (direct.ok()) return discovery;
  base::LogWarning(
      absl::StrCat("no GPUDirect RDMA, so GPU data goes through host memory: ", direct.message()));
  options.device_memory = false;
  return Discover(options);
}

}  // namespace

// The other half is for the trainer and its data loaders.
int StrandsFor(uint32_t mbps, double cpus, bool encodes) {
  return std::clamp(std::min(ToFill(mbps, encodes ? kMbpsPerEncodingStrand : kMbpsPerStrand),
                             static_cast<int>(cpus / 2)),
                    1, kMostStrands);
}

int ThreadsFor(double cpus) { return std::clamp(static_cast<int>(cpus / 4), 1, 4); }

absl::StatusOr<std::unique_ptr<Host>> Host::Create(const HostOptions& options) {
  Wiring wiring{.ports = options.ports, .cpu_pool = base::OwnCpuPool()};
  WEFT_ASSIGN_OR_RETURN(wiring.discovery, DiscoverAndCheck(options.discovery));
  const Discovery& discovery = wiring.discovery;
  base::LogInfo(Describe(discovery));
  const bool tcp = discovery.OnTcp();
  wiring.endpoints = std::make_shared<EndpointQuota>(
      options.most_endpoints.value_or(tcp ? INT_MAX : RdmaEndpointsFor(options.local_ranks)));
  const uint32_t fastest = discovery.devices[0].mbps;
  const uint32_t mbps = fastest != 0 ? TotalMbps(OfferLanes(discovery, {}, 1)) : 0;
  const bool spreads = tcp && HasPortsToSpare(options.ports);

  const double cpus = base::UsableCpus(options.local_ranks);
  const auto strands_for = [&](bool encodes) {
    return options.strands.value_or(
        std::min(options.most_strands, spreads ? StrandsFor(mbps, cpus, encodes) : 1));
  };
  const int strands = strands_for(options.encodes);
  // A group's strands divide these among them.
  wiring.rails_per_device = options.rails_per_device.value_or(
      tcp && fastest != 0 ? std::min(ToFill(fastest, kMbpsPerFlow), kMostRails) : 1);
  // tcp is one device to NCCL, so at most two ranks of a node carry a ring. The others' threads
  // never start.
  const int carriers = tcp ? std::min(options.local_ranks, 2) : options.local_ranks;
  const int threads =
      options.threads > 0 ? options.threads : ThreadsFor(base::UsableCpus(carriers));

  std::unique_ptr<Host> host(new Host(wiring, threads, strands));
  host->mbps_ = mbps;
  host->local_ranks_ = options.local_ranks;
  host->link_loops_ = std::max(threads, strands_for(/*encodes=*/false));
  host->strands_given_ = options.strands.has_value();
  if (spreads) {
    host->flows_ = options.rails_per_device.value_or(
        std::min(ToFill(mbps, kMbpsPerFlow), strands_for(/*encodes=*/false)));
  }
  return host;
}

bool Host::SharesCpus(const Contact& contact) const {
  const std::optional<PortKeys> keys = base::Decode<PortKeys>(contact.keys);
  return keys.has_value() && keys->cpu_pool != 0 && keys->cpu_pool == wiring().cpu_pool.id;
}

}  // namespace weft::transport
