#ifndef WEFT_API_NCCL_RUNTIME_DEVICES_H_
#define WEFT_API_NCCL_RUNTIME_DEVICES_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "transport/discovery/discovery.h"

namespace weft::nccl {

// A device as NCCL sees it.
struct NetDevice {
  std::string name;
  std::string pci_path;
  uint32_t mbps = 0;
  int pointer_kinds = 0;
  size_t index = 0;  // As in PortOptions.
  int sharers = 1;   // The devices that NCCL sees in place of this link.
};

// RDMA devices are listed one by one, so that NCCL can pair each with its GPU. tcp goes through
// host memory anyway, so its interfaces are one device, and Weft stripes and fails over among them.
// NCCL sees that one `tcp_devices` times.
std::vector<NetDevice> ListDevices(const transport::Discovery& discovery, int tcp_devices);

}  // namespace weft::nccl

#endif  // WEFT_API_NCCL_RUNTIME_DEVICES_H_
