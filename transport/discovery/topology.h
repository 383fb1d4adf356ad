// How near PCI devices and cores are to a GPU, from hwloc. Makes no CUDA call.
#ifndef WEFT_TRANSPORT_DISCOVERY_TOPOLOGY_H_
#define WEFT_TRANSPORT_DISCOVERY_TOPOLOGY_H_

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

struct hwloc_obj;  // NOLINT(readability-identifier-naming): hwloc's name.
struct hwloc_topology;

namespace weft::transport {

// The nearest thing that a device shares with the GPU.
enum Distance : uint8_t { kSameSwitch, kSameHostBridge, kSameNumaNode, kSamePackage, kFar };

// The machine as one GPU sees it. Thread-safe.
class Topology {
 public:
  // `gpu` is a PCI address, such as "0000:3b:00.0". `xml`, in hwloc's format, replaces this
  // machine's own topology, as the file named in HWLOC_XMLFILE does.
  static absl::StatusOr<Topology> Load(const std::string& gpu, const std::string& xml = "");

  // `device` is a PCI address, or a path that ends in one. What hwloc does not know is far.
  Distance DistanceTo(const std::string& device) const;
  // The CPUs on the GPU's NUMA node that this process's cgroup allows, by the kernel's numbers.
  std::vector<int> NearCpus() const;

 private:
  Topology() = default;

  std::shared_ptr<hwloc_topology> topology_;
  hwloc_obj* gpu_ = nullptr;
};

}  // namespace weft::transport

#endif  // WEFT_TRANSPORT_DISCOVERY_TOPOLOGY_H_
