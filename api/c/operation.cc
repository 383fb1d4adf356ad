#include "api/c/operation.h"

#include <utility>

#include "base/status.h"
#include "collnet/cuda/device_memory.h"

namespace weft::api {

absl::Status Operation::Start(control::DataPlane& plane, const Signature& signature, const void* in,
                              void* out) {
  absl::Status status = plane.Start(signature, in, out, collective_.emplace());
  if (!status.ok()) collective_.reset();
  return status;
}

void Operation::Finish(absl::Status status) { collective_.emplace().Complete(std::move(status)); }

absl::Status Operation::Stage(std::span<collnet::Transfer> transfers) {
  for (collnet::Transfer& transfer : transfers) {
    const size_t bytes = transfer.signature.bytes();
    if (bytes == 0 || !cuda::IsDevicePointer(transfer.data)) continue;
    std::byte* const staged =
        staging_.emplace_back(std::make_unique_for_overwrite<std::byte[]>(bytes)).get();
    if (transfer.sends()) WEFT_RETURN_IF_ERROR(cuda::Copy(staged, transfer.data, bytes));
    if (!transfer.sends()) landings_.push_back({transfer.data, {staged, bytes}});
    transfer.data = staged;
  }
  return absl::OkStatus();
}

absl::Status Operation::Exchange(control::DataPlane& plane, std::span<collnet::Transfer> transfers,
                                 bool waits) {
  landings_.clear();
  absl::Status status = cuda::DriverPresent() ? Stage(transfers) : absl::OkStatus();
  if (status.ok()) status = plane.Exchange(transfers, transfers_.emplace(), waits);
  if (status.ok()) return status;
  transfers_.reset();
  landings_.clear();
  staging_.clear();
  return status;
}

std::optional<absl::Status> Operation::WaitUntil(control::DataPlane& plane, Nanos deadline) {
  if (mark_ != nullptr) {
    std::optional<absl::Status> outcome = mark_->WaitUntil(deadline);
    if (outcome.has_value()) mark_.reset();
    return outcome;
  }
  absl::Status status;
  for (const std::optional<collnet::Request>* request : {&collective_, &transfers_}) {
    if (!request->has_value()) continue;
    if (deadline != 0 && !(*request)->done()) {
      (*request)->MarkAwaited();
      plane.WaitUntil(**request, deadline);
    }
    if (!(*request)->done()) return std::nullopt;
    status.Update((*request)->status());
  }
  for (const Landing& landing : landings_) {
    if (status.ok()) status = cuda::Copy(landing.to, landing.data.data(), landing.data.size());
  }
  collective_.reset();
  transfers_.reset();
  landings_.clear();
  staging_.clear();
  return status;
}

}  // namespace weft::api
