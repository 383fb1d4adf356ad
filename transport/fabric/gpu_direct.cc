#include "transport/fabric/gpu_direct.h"

#include <rdma/fi_endpoint.h>

#include "base/status.h"
#include "transport/fabric/domain.h"

namespace weft::transport {

absl::Status CheckGpuDirect(const Discovery& discovery) {
  for (const Device& device : discovery.devices) {
    if (!device.device_memory) continue;
    WEFT_ASSIGN_OR_RETURN(const std::unique_ptr<Domain> domain, Domain::Open(device));
    Fid<fid_ep> endpoint;
    WEFT_RETURN_IF_ERROR(OpenFid(endpoint, "fi_endpoint", [&](fid_ep** out) {
      return fi_endpoint(domain->get(), domain->info(), out, nullptr);
    }));
    const bool permitted = false;
    WEFT_RETURN_IF_ERROR(
        FabricStatus(fi_setopt(&endpoint->fid, FI_OPT_ENDPOINT, FI_OPT_CUDA_API_PERMITTED,
                               &permitted, sizeof(permitted)),
                     device.name + " cannot reach GPU memory without CUDA calls"));
  }
  return absl::OkStatus();
}

}  // namespace weft::transport
