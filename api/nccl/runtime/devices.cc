#include "api/nccl/runtime/devices.h"

#include "absl/strings/str_cat.h"
#include "api/nccl/abi.h"
#include "transport/port/rail_plan.h"

namespace weft::nccl {

std::vector<NetDevice> ListDevices(const transport::Discovery& discovery, int tcp_devices) {
  std::vector<NetDevice> devices;
  const auto add = [&](const transport::Device& device, size_t index) {
    // NCCL merges devices of one name, and has its own for each RDMA NIC.
    devices.push_back({"weft-" + device.name, device.pci_path,
                       transport::TotalMbps(transport::OfferLanes(discovery, {.device = index}, 1)),
                       device.device_memory
                           ? kHostPointer | kCudaPointer | (discovery.dmabuf ? kDmaBufPointer : 0)
                           : kHostPointer,
                       index});
  };
  if (discovery.OnTcp()) {
    add(discovery.devices[0], transport::PortOptions::kEveryDevice);
    // Its data goes through host memory, so no GPU is nearer to it than another.
    devices[0].pci_path.clear();
    for (size_t i = 1; i < discovery.devices.size(); ++i)
      absl::StrAppend(&devices[0].name, "+", discovery.devices[i].name);
    devices[0].sharers = tcp_devices;
    devices.resize(tcp_devices, NetDevice(devices[0]));
    for (int i = 1; i < tcp_devices; ++i) absl::StrAppend(&devices[i].name, "/", i);
  } else {
    for (size_t i = 0; i < discovery.devices.size(); ++i) add(discovery.devices[i], i);
  }
  return devices;
}

}  // namespace weft::nccl
