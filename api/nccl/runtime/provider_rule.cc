#include "api/nccl/runtime/provider_rule.h"

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"

namespace weft::nccl {

absl::Status CheckProvider(const transport::Discovery& discovery, std::string_view requested) {
  if (!discovery.rdma_device_present || !discovery.provider.starts_with("tcp") ||
      absl::StartsWithIgnoreCase(requested, "tcp")) {
    return absl::OkStatus();
  }
  return absl::FailedPreconditionError(
      absl::StrCat("this host has an RDMA device, but libfabric ", discovery.libfabric_version,
                   " offers only tcp. Install the device's libfabric provider and drivers, or set "
                   "FI_PROVIDER=tcp to accept tcp"));
}

}  // namespace weft::nccl
