// The slots in which the net and CollNet describe their devices, which they must do alike.
#ifndef WEFT_API_NCCL_PROPERTIES_H_
#define WEFT_API_NCCL_PROPERTIES_H_

#include <algorithm>
#include <cstring>

#include "api/nccl/abi.h"
#include "api/nccl/edge.h"
#include "api/nccl/net/net_port.h"
#include "api/nccl/runtime/runtime.h"
#include "base/status.h"

namespace weft::nccl {

// Only called by tables whose init has succeeded.
template <bool kCollNet>
Result Devices(int* count) {
  return Guard([&]() -> absl::Status {
    WEFT_ASSIGN_OR_RETURN(const Runtime* runtime, Runtime::WithNetwork());
    *count =
        kCollNet && !runtime->offers_collnet() ? 0 : static_cast<int>(runtime->devices().size());
    return absl::OkStatus();
  });
}

template <typename Properties>
Result GetProperties(int device, Properties* properties) {
  return Guard([&]() -> absl::Status {
    WEFT_ASSIGN_OR_RETURN(const Runtime* runtime, Runtime::WithNetwork());
    WEFT_RETURN_IF_ERROR(runtime->CheckDevice(device));
    const NetDevice& found = runtime->devices()[device];
    *properties = {.name = found.name.c_str(),
                   .pci_path = found.pci_path.empty() ? nullptr : found.pci_path.c_str(),
                   .guid = static_cast<uint64_t>(device),
                   .pointer_kinds = found.pointer_kinds,
                   // NCCL finds no CollNet graph on a slower link, and goes on without it.
                   .mbps = std::max(static_cast<int>(found.mbps) / found.sharers, 1000),
                   .port = 1,
                   .max_comms = 65536,
                   // Grouped receives would make NCCL share one connection among several ranks.
                   .max_grouped_receives = 1,
                   .fused_count = 1,
                   .fused = {device},
                   .max_p2p_bytes = NetPort::kMaxMessageBytes,
                   .max_collective_bytes = size_t{1} << 30,
                   .max_multi_request = 1,
                   .rail = -1,
                   .plane = -1};
    return absl::OkStatus();
  });
}

inline Result GetPropertiesV10(int device, PropertiesV10* properties) {
  PropertiesV11 later{};
  const Result result = GetProperties(device, &later);
  std::memcpy(properties->data(), &later, properties->size());
  return result;
}

}  // namespace weft::nccl

#endif  // WEFT_API_NCCL_PROPERTIES_H_
