#ifndef WEFT_TRANSPORT_FABRIC_GPU_DIRECT_H_
#define WEFT_TRANSPORT_FABRIC_GPU_DIRECT_H_

#include "absl/status/status.h"
#include "transport/discovery/discovery.h"

namespace weft::transport {

// FI_HMEM only says that a provider takes GPU memory, which it may do by CUDA copies. Those can
// deadlock beside NCCL's kernels. So this opens an endpoint on each device that has FI_HMEM, and
// asks it to do without them. The error says why one cannot.
absl::Status CheckGpuDirect(const Discovery& discovery);

}  // namespace weft::transport

#endif  // WEFT_TRANSPORT_FABRIC_GPU_DIRECT_H_
