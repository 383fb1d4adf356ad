#include "transport/discovery/topology.h"

#include <hwloc.h>

#include "absl/strings/str_cat.h"
#include "base/log.h"
#include "base/status.h"

namespace weft::transport {
namespace {

hwloc_obj* CommonAncestor(hwloc_obj* a, const hwloc_obj* b) {
  for (; a != nullptr; a = a->parent) {
    for (const hwloc_obj* above = b; above != nullptr; above = above->parent) {
      if (above == a) return a;
    }
  }
  return nullptr;
}

}  // namespace

absl::StatusOr<Topology> Topology::Load(const std::string& gpu, const std::string& xml) {
  hwloc_topology_t raw = nullptr;
  if (hwloc_topology_init(&raw) != 0) return base::ErrnoError("starting hwloc");
  Topology result;
  result.topology_.reset(raw, hwloc_topology_destroy);
  // Operating-system devices stay filtered out: listing them would load the GPU's driver.
  hwloc_topology_set_type_filter(raw, HWLOC_OBJ_PCI_DEVICE, HWLOC_TYPE_FILTER_KEEP_ALL);
  hwloc_topology_set_type_filter(raw, HWLOC_OBJ_BRIDGE, HWLOC_TYPE_FILTER_KEEP_ALL);
  // Otherwise hwloc moves the caller's thread from core to core, to read each one's CPUID.
  hwloc_topology_set_flags(raw, HWLOC_TOPOLOGY_FLAG_DONT_CHANGE_BINDING);
  if ((!xml.empty() &&
       hwloc_topology_set_xmlbuffer(raw, xml.c_str(), static_cast<int>(xml.size() + 1)) != 0) ||
      hwloc_topology_load(raw) != 0) {
    return base::ErrnoError("reading the machine's topology with hwloc");
  }
  result.gpu_ = hwloc_get_pcidev_by_busidstring(raw, gpu.c_str());
  if (result.gpu_ == nullptr) {
    return absl::NotFoundError(absl::StrCat("hwloc finds no PCI device at ", base::Printable(gpu),
                                            "; mount /sys, or describe the machine in "
                                            "HWLOC_XMLFILE"));
  }
  return result;
}

Distance Topology::DistanceTo(const std::string& device) const {
  hwloc_topology_t topology = topology_.get();
  const std::string address = device.substr(device.rfind('/') + 1);
  hwloc_obj* common =
      CommonAncestor(hwloc_get_pcidev_by_busidstring(topology, address.c_str()), gpu_);
  if (common == nullptr) return kFar;
  if (hwloc_obj_type_is_io(common->type) != 0) {
    const bool host = common->type == HWLOC_OBJ_BRIDGE &&
                      common->attr->bridge.upstream_type == HWLOC_OBJ_BRIDGE_HOST;
    return host ? kSameHostBridge : kSameSwitch;
  }
  if (hwloc_bitmap_weight(common->complete_nodeset) == 1) return kSameNumaNode;
  const bool package =
      common->type == HWLOC_OBJ_PACKAGE ||
      hwloc_get_ancestor_obj_by_type(topology, HWLOC_OBJ_PACKAGE, common) != nullptr;
  return package ? kSamePackage : kFar;
}

std::vector<int> Topology::NearCpus() const {
  const hwloc_const_cpuset_t set = hwloc_get_non_io_ancestor_obj(topology_.get(), gpu_)->cpuset;
  std::vector<int> cpus;
  for (int cpu = hwloc_bitmap_first(set); cpu >= 0; cpu = hwloc_bitmap_next(set, cpu)) {
    cpus.push_back(cpu);
  }
  return cpus;
}

}  // namespace weft::transport
