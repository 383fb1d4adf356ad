// An open libfabric device, and registration with it. Belongs to one progress loop.
#ifndef WEFT_TRANSPORT_FABRIC_DOMAIN_H_
#define WEFT_TRANSPORT_FABRIC_DOMAIN_H_

#include <rdma/fabric.h>
#include <rdma/fi_domain.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>

#include "absl/status/statusor.h"
#include "transport/channel/lane.h"
#include "transport/discovery/discovery.h"

namespace weft::transport {

struct FidCloser {
  void operator()(auto* object) const { fi_close(&object->fid); }
};
template <typename T>
using Fid = std::unique_ptr<T, FidCloser>;

// OK for a result of 0; otherwise names the call and the reason.
absl::Status FabricStatus(int64_t result, std::string_view call);

// Calls `open(&raw)` and owns the result.
template <typename T>
absl::Status OpenFid(Fid<T>& owner, std::string_view call, auto open) {
  T* raw = nullptr;
  const int result = open(&raw);
  if (result == 0) owner.reset(raw);
  return FabricStatus(result, call);
}

// Shared by its region and its endpoint: a registration that is bound to an endpoint has to be
// closed before it, whoever still holds the region.
struct Registration {
  Fid<fid_mr> mr;
};

class FabricRegion final : public Region {
 public:
  FabricRegion(std::shared_ptr<Registration> registration, uintptr_t base);

  RemoteBuffer Remote(const void* pointer) const override {
    return {reinterpret_cast<uintptr_t>(pointer) - base_, key_};
  }
  void* descriptor() const { return descriptor_; }
  const std::shared_ptr<Registration>& registration() const { return registration_; }

 private:
  const std::shared_ptr<Registration> registration_;
  const uintptr_t base_;  // 0 where peers use virtual addresses.
  const uint64_t key_;
  void* const descriptor_;
};

class CompletionQueue;

// Must outlive its endpoints and regions.
class Domain {
 public:
  static absl::StatusOr<std::unique_ptr<Domain>> Open(const Device& device);

  // `access` is FI_SEND, FI_WRITE and so on. The region is bound to `endpoint` where the provider
  // demands that.
  absl::StatusOr<std::unique_ptr<FabricRegion>> Register(const Memory& memory, uint64_t access,
                                                         fid_ep* endpoint);

  fi_info* info() const { return info_.get(); }
  fid_fabric* fabric() const { return fabric_.get(); }
  fid_domain* get() const { return domain_.get(); }
  bool HasMode(int mr_mode) const { return (info_->domain_attr->mr_mode & mr_mode) != 0; }
  // For CompletionQueue::For.
  std::weak_ptr<CompletionQueue>& shared_queue() { return shared_queue_; }

 private:
  Domain() = default;

  std::unique_ptr<fi_info, decltype(&fi_freeinfo)> info_{nullptr, fi_freeinfo};
  Fid<fid_fabric> fabric_;
  Fid<fid_domain> domain_;
  std::weak_ptr<CompletionQueue> shared_queue_;
};

}  // namespace weft::transport

#endif  // WEFT_TRANSPORT_FABRIC_DOMAIN_H_
