#include "transport/fabric/domain.h"

#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <sys/resource.h>

#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/headroom.h"
#include "base/process.h"
#include "base/status.h"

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
  if (const absl::Status shortage = result == -FI_EIO ? base::FindShortage() : absl::OkStatus();
      !shortage.ok())
    return absl::ResourceExhaustedError(
        absl::StrCat(text, ", probably for this: ", shortage.message()));
  if (result == -FI_EADDRINUSE) return absl::AlreadyExistsError(text);
  return result == -FI_ENOMEM ? base::OutOfMemoryError(absl::StrCat("libfabric: ", call))
                              : absl::UnknownError(text);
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

absl::StatusOr<std::unique_ptr<FabricRegion>> Domain::Register(const Memory& memory,
                                                               uint64_t access, fid_ep* endpoint) {
  std::byte* const data = memory.bytes.data();
  const iovec range{data, memory.bytes.size()};
  const fi_mr_dmabuf dmabuf{memory.dmabuf, memory.dmabuf_offset, memory.bytes.size(),
                            data - memory.dmabuf_offset};
  // Providers ask CUDA which GPU an address is on, so the device's number is left at 0.
  fi_mr_attr attributes{.mr_iov = &range,
                        .iov_count = 1,
                        .access = access,
                        .iface = memory.device ? FI_HMEM_CUDA : FI_HMEM_SYSTEM};
  if (memory.dmabuf >= 0) attributes.dmabuf = &dmabuf;
  const size_t key_bits = 8 * info_->domain_attr->mr_key_size;
  fid_mr* mr = nullptr;
  int result = -FI_ENOKEY;
  for (int attempt = 0; attempt < 16 && result == -FI_ENOKEY; ++attempt) {  // The key is in use.
    if (!HasMode(FI_MR_PROV_KEY) && key_bits > 0) {
      attributes.requested_key = base::RandomWord() >> (key_bits < 64 ? 64 - key_bits : 1);
    }
    result = fi_mr_regattr(get(), &attributes, memory.dmabuf >= 0 ? FI_MR_DMABUF : 0, &mr);
  }
  // verbs refuses a dma-buf where the kernel has only nvidia-peermem, and NCCL does not try again.
  if (result != 0 && memory.dmabuf >= 0)
    return Register({.bytes = memory.bytes, .device = memory.device}, access, endpoint);
  if (result != 0) return RegistrationError(result, memory.bytes.size());
  auto registration = std::make_shared<Registration>(Registration{Fid<fid_mr>(mr)});
  if (HasMode(FI_MR_ENDPOINT)) {
    WEFT_RETURN_IF_ERROR(FabricStatus(fi_mr_bind(mr, &endpoint->fid, 0), "fi_mr_bind"));
    WEFT_RETURN_IF_ERROR(FabricStatus(fi_mr_enable(mr), "fi_mr_enable"));
  }
  const uintptr_t base = HasMode(FI_MR_VIRT_ADDR) ? 0 : reinterpret_cast<uintptr_t>(data);
  return std::make_unique<FabricRegion>(std::move(registration), base);
}

}  // namespace weft::transport
