// Chooses the libfabric provider and the devices that this process uses.
#ifndef WEFT_TRANSPORT_DISCOVERY_DISCOVERY_H_
#define WEFT_TRANSPORT_DISCOVERY_DISCOVERY_H_

#include <algorithm>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/address.h"

struct fi_info;

namespace weft::transport {

struct DiscoveryOptions {
  // FI_PROVIDER as the user set it. libfabric reads that variable too.
  std::string provider;
  // Interfaces in NCCL_SOCKET_IFNAME's syntax, and the variable that they came from, for messages.
  std::string interfaces;
  std::string interfaces_variable = "WEFT_IFNAME";
  // Exact names, in addition to the default exclusions.
  std::vector<std::string> excluded_interfaces;
  bool prefer_ipv6 = false;
  // Replaces the detected speed of every device, unless 0.
  uint32_t link_mbps = 0;
  // The PCI address of this process's GPU, such as "0000:3b:00.0"; or empty.
  std::string gpu;
  // Ask for FI_HMEM too, where the provider has it.
  bool device_memory = false;
};

struct Device {
  std::string name;      // The libfabric domain: an interface, for tcp.
  std::string pci_path;  // In sysfs, resolved; empty if it is not a PCI device.
  // The link's speed, or its shaper's rate if that is lower. 0 if unknown.
  uint32_t mbps = 0;
  // Where control links listen: the device's own address on tcp, otherwise an interface's.
  base::Address address;
  std::string reason;  // Why it was chosen.
  // An FI_EP_RDM entry with FI_MSG and FI_RMA, for FI_THREAD_DOMAIN. Its mode and mr_mode are the
  // provider's answer to an offer of both context modes and all six registration modes.
  std::shared_ptr<const fi_info> info;
  // Such as "10.0.1.0/24". Empty on a fabric that does not use IP addresses.
  std::string subnet;
  uint8_t distance = 0;        // From DiscoveryOptions::gpu, if that was found; less is nearer.
  bool device_memory = false;  // It was asked for FI_HMEM, and has it.
  bool idle = false;           // Its interface has never received a packet.
};

struct Discovery {
  std::string libfabric_version;
  std::string libfabric_origin;  // Its path, and the others that were passed over.
  bool libfabric_packaged = false;
  std::string provider;               // Such as "tcp" or "verbs;ofi_rxm".
  std::string reason;                 // Why this provider.
  bool rdma_device_present = false;   // Whether or not libfabric can use it.
  bool dmabuf = false;                // Whether the provider knows what one is.
  std::vector<Device> devices;        // Fastest first, then nearest; never empty.
  std::vector<std::string> left_out;  // One line per dropped candidate, with the filter's name.
  std::vector<int> near_cpus;         // On the GPU's NUMA node; empty if that is unknown.
  // On tcp: the devices' other addresses, of either family. One is used where it alone answers.
  std::vector<Device> spares;

  bool OnTcp() const { return provider.starts_with("tcp"); }
  bool HasDeviceMemory() const { return std::ranges::any_of(devices, &Device::device_memory); }
  // The devices, and then the spares.
  size_t candidates() const { return devices.size() + spares.size(); }
  const Device& candidate(size_t index) const {
    return index < devices.size() ? devices[index] : spares[index - devices.size()];
  }
};

// Opens nothing. If no device is left, the error says what each filter removed and which variable
// relaxes it. May set RDMAV_FORK_SAFE, so call it while no other thread reads the environment.
absl::StatusOr<Discovery> Discover(const DiscoveryOptions& options);

// One line for the log: versions, provider, devices, and why.
std::string Describe(const Discovery& discovery);

}  // namespace weft::transport

#endif  // WEFT_TRANSPORT_DISCOVERY_DISCOVERY_H_
