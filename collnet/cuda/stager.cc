#include "collnet/cuda/stager.h"

#include <algorithm>
#include <bit>
#include <new>

#include "base/status.h"
#include "collnet/cuda/fifo_kernel.h"

namespace weft::cuda {
namespace {

constexpr size_t kLeastStageBytes = 64 << 10;

}  // namespace

absl::StatusOr<std::byte*> Stager::Pin(size_t bytes) {
  const RelaxedCapture relaxed;
  WEFT_ASSIGN_OR_RETURN(base::Mapping memory, base::Mapping::Anonymous(bytes));
  Pinned& pinned = pinned_.emplace_back(Pinned{std::move(memory)});
  std::byte* const data = pinned.memory.data();
  WEFT_RETURN_IF_ERROR(Check(cudaHostRegister(data, bytes, cudaHostRegisterMapped),
                             "pinning memory for a send or a receive"));
  pinned.registered.reset(data);
  return data;
}

absl::StatusOr<Stager::Stage*> Stager::FindStage(std::span<const collnet::Transfer> transfers,
                                                 cudaStream_t stream, bool captured) {
  const bool lone_send = transfers.size() == 1 && transfers[0].sends();
  Stage* own = nullptr;
  unsigned long long id = 0;  // NOLINT(google-runtime-int): CUDA's type.
  if (!captured) WEFT_RETURN_IF_ERROR(Check(cudaStreamGetId(stream, &id), "examining the stream"));
  Stage*& stage = captured ? own : by_use_[{id, lone_send ? transfers[0].signature.root : kNoRoot}];
  if (stage == nullptr) {
    WEFT_ASSIGN_OR_RETURN(std::byte* const place, Pin(sizeof(collnet::Request)));
    auto* const request = new (place) collnet::Request;
    request->Complete(absl::OkStatus());
    request->MarkAwaited();
    void* flag = nullptr;
    const RelaxedCapture relaxed;
    WEFT_RETURN_IF_ERROR(
        Check(cudaHostGetDevicePointer(&flag, const_cast<void*>(request->done_flag()), 0),
              "mapping a request"));
    const std::scoped_lock lock(mutex_);
    stage = &stages_.emplace_back(
        Stage{.request = request, .done_flag = flag, .lone_sends = lone_send});
  }
  size_t bytes = 0;
  for (const collnet::Transfer& transfer : transfers) bytes += transfer.signature.bytes();
  if (stage->memory.size() < bytes) {
    if (!captured) bytes = std::bit_ceil(std::max(bytes, kLeastStageBytes));
    WEFT_ASSIGN_OR_RETURN(std::byte* const memory, Pin(bytes));
    stage->memory = {memory, bytes};
  }
  return stage;
}

absl::Status Stager::Enqueue(std::span<const collnet::Transfer> transfers, cudaStream_t stream,
                             bool captured) {
  WEFT_ASSIGN_OR_RETURN(const Stage* const stage, FindStage(transfers, stream, captured));
  const auto await = [&] {
    return Check(LaunchAwaitFlag(stage->done_flag, stream), "launching a wait");
  };
  // To or from the stage, where the transfers lie end to end.
  const auto copy = [&](bool sends) {
    absl::Status status;
    std::byte* staged = stage->memory.data();
    for (const collnet::Transfer& transfer : transfers) {
      const size_t bytes = transfer.signature.bytes();
      if (bytes > 0 && transfer.sends() == sends) {
        status.Update(
            Check(cudaMemcpyAsync(sends ? staged : transfer.data, sends ? transfer.data : staged,
                                  bytes, cudaMemcpyDefault, stream),
                  "copying between the GPU and the host"));
      }
      staged += bytes;
    }
    return status;
  };
  if (stage->lone_sends) WEFT_RETURN_IF_ERROR(await());
  WEFT_RETURN_IF_ERROR(copy(/*sends=*/true));

  std::unique_lock lock(mutex_);
  Job& job =
      jobs_.emplace_back(Job{this, stage->request, {transfers.begin(), transfers.end()}, captured});
  job.self = std::prev(jobs_.end());
  lock.unlock();
  std::byte* staged = stage->memory.data();
  for (collnet::Transfer& transfer : job.transfers)
    transfer.data = std::exchange(staged, staged + transfer.signature.bytes());
  WEFT_RETURN_IF_ERROR(Check(cudaLaunchHostFunc(stream, Post, &job), "launching a host function"));

  if (stage->lone_sends) return absl::OkStatus();
  WEFT_RETURN_IF_ERROR(await());
  return copy(/*sends=*/false);
}

// On a thread of CUDA's. If nothing is posted the request stays done, and the stream goes on.
void Stager::Post(void* job) {
  const Job& posted = *static_cast<Job*>(job);
  Stager& self = *posted.stager;
  const std::scoped_lock lock(self.mutex_);
  try {
    const absl::Status status =
        self.detached_ ? absl::OkStatus() : self.group_.exchange(posted.transfers, *posted.request);
    if (!status.ok()) self.group_.abort(status.message());
  } catch (const std::bad_alloc&) {
    self.group_.abort("it ran out of memory");
  }
  if (!posted.captured) self.jobs_.erase(posted.self);
}

bool Stager::Sending() {
  const std::scoped_lock lock(mutex_);
  return std::ranges::any_of(
      stages_, [](const Stage& stage) { return stage.lone_sends && !stage.request->done(); });
}

void Stager::Detach() {
  const std::scoped_lock lock(mutex_);
  detached_ = true;
}

}  // namespace weft::cuda
