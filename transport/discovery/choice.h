// The choice of provider and devices, as a pure function of what libfabric and the kernel list.
#ifndef WEFT_TRANSPORT_DISCOVERY_CHOICE_H_
#define WEFT_TRANSPORT_DISCOVERY_CHOICE_H_

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "transport/discovery/discovery.h"
#include "transport/discovery/machine.h"
#include "transport/discovery/topology.h"

namespace weft::transport {

// One entry from fi_getinfo.
struct Candidate {
  std::string provider;
  std::string fabric;
  Device device;                        // Without `address` and `reason`.
  std::optional<base::Address> source;  // If the provider's addresses are IP addresses.
  bool up = true;
};

// Fills in all but `libfabric_version` and `rdma_device_present`. The order of `candidates` decides
// only between entries for one device. `topology` may be null.
absl::StatusOr<Discovery> Choose(const std::vector<Candidate>& candidates,
                                 const std::vector<Interface>& interfaces,
                                 const DiscoveryOptions& options,
                                 const Topology* topology = nullptr);

}  // namespace weft::transport

#endif  // WEFT_TRANSPORT_DISCOVERY_CHOICE_H_
