#include "transport/fabric/domain.h"

#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <sys/resource.h>

#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "transport/os/process.h"
#include "transport/os/status.h"

namespace weft::transport {
namespace {

absl::Status RegistrationError(int result, size_t bytes) {
  absl::Status status = FabricStatus(result, absl::StrCat("registering ", bytes, " bytes"));
  rlimit limit{};
  if ((result != -FI_ENOMEM && result != -FI_EPERM) || getrlimit(RLIMIT_MEMLOCK, &limit) != 0 ||
      limit.rlim_cur == RLIM_INFINITY) {
    return status;
  }
  return absl::ResourceExhaustedError(
      absl::StrCat(status.message(), "; locked memory is limited to ", limit.rlim_cur,
                   " bytes: raise `ulimit -l`, or set LimitMEMLOCK=infinity for the node's "
                   "container runtime"));
}

}  // namespace

absl::Status FabricStatus(int64_t result, std::string_view call) {
  if (result == 0) return absl::OkStatus();
  const std::string text =
      absl::StrCat("libfabric: ", call, ": ", fi_strerror(static_cast<int>(-result)));
  if (result == -FI_EMFILE) return absl::ResourceExhaustedError(text + "; raise `ulimit -n`");
  return result == -FI_ENOMEM ? absl::ResourceExhaustedError(text) : absl::UnknownError(text);
}

FabricRegion::FabricRegion(std::shared_ptr<Registration> registration, uintptr_t base)
    : registration_(std::move(registration)),
      base_(base),
      key_(fi_mr_key(registration_->mr.get())),
      descriptor_(fi_mr_desc(registration_->mr.get())) {}

absl::StatusOr<std::unique_ptr<Domain>> Domain::Open(const Device& device) {
  std::unique_ptr<Domain> domain(new Domain);
  domain->info_.reset(fi_dupinfo(device.info.get()));
  fi_info* info = domain->info();
  if (info == nullptr) return FabricStatus(-FI_ENOMEM, "fi_dupinfo");
  WEFT_RETURN_IF_ERROR(OpenFid(domain->fabric_, "fi_fabric", [&](fid_fabric** out) {
    return fi_fabric(info->fabric_attr, out, nullptr);
  }));
  WEFT_RETURN_IF_ERROR(OpenFid(domain->domain_, "opening " + device.name, [&](fid_domain** out) {
    return fi_domain(domain->fabric(), info, out, nullptr);
  }));
  return domain;
}

absl::StatusOr<std::unique_ptr<FabricRegion>> Domain::Register(std::span<std::byte> memory,
                                                               uint64_t access, fid_ep* endpoint) {
  const iovec range{memory.data(), memory.size()};
  // Saying that this is host memory is all that FI_MR_HMEM asks of it.
  fi_mr_attr attributes{
      .mr_iov = &range, .iov_count = 1, .access = access, .iface = FI_HMEM_SYSTEM};
  const size_t key_bits = 8 * info_->domain_attr->mr_key_size;
  fid_mr* mr = nullptr;
  int result = -FI_ENOKEY;
  for (int attempt = 0; attempt < 16 && result == -FI_ENOKEY; ++attempt) {  // The key is in use.
    if (!HasMode(FI_MR_PROV_KEY) && key_bits > 0) {
      attributes.requested_key = os::RandomWord() >> (key_bits < 64 ? 64 - key_bits : 1);
    }
    result = fi_mr_regattr(get(), &attributes, 0, &mr);
  }
  if (result != 0) return RegistrationError(result, memory.size());
  auto registration = std::make_shared<Registration>(Registration{Fid<fid_mr>(mr)});
  if (HasMode(FI_MR_ENDPOINT)) {
    WEFT_RETURN_IF_ERROR(FabricStatus(fi_mr_bind(mr, &endpoint->fid, 0), "fi_mr_bind"));
    WEFT_RETURN_IF_ERROR(FabricStatus(fi_mr_enable(mr), "fi_mr_enable"));
  }
  const uintptr_t base = HasMode(FI_MR_VIRT_ADDR) ? 0 : reinterpret_cast<uintptr_t>(memory.data());
  return std::make_unique<FabricRegion>(std::move(registration), base);
}

}  // namespace weft::transport
