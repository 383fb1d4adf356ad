#ifndef WEFT_API_C_MEMBER_H_
#define WEFT_API_C_MEMBER_H_

#include <atomic>
#include <memory>
#include <mutex>
#include <span>

#include "absl/status/statusor.h"
#include "api/c/operation.h"
#include "api/c/process_state.h"
#include "api/c/weft.h"
#include "base/status.h"
#include "collnet/agent/agent.h"
#include "collnet/cuda/device_memory.h"
#include "collnet/cuda/streamer.h"
#include "control/client/data_plane.h"

namespace weft::api {

// This process as one rank of one group: how it joins, what it holds until it leaves, and whether a
// call goes to the CPU or the GPU.
class Member {
 public:
  Member() = default;
  Member(const Member&) = delete;
  Member& operator=(const Member&) = delete;
  ~Member();

  // Blocks until the group is connected. Call it once; the rest needs it to have succeeded, and is
  // then thread-safe. `config` may be null.
  absl::Status Join(const weft_config* config);

  int rank() const { return options_.rank; }
  int size() const { return options_.size; }
  collnet::Compression compression() const { return compression_; }
  // If so, this object belongs to the parent and nothing else in it may be touched.
  bool in_forked_child() const { return base::ForkGeneration() != fork_generation_; }
  control::DataPlane& plane() const { return *plane_; }

  absl::Status Run(const Signature& signature, const void* in, void* out) {
    return cuda::DriverPresent() ? RunAnywhere(signature, in, out)
                                 : plane_->Run(signature, in, out);
  }
  // If one of these returns an error, `operation` is not used.
  absl::Status Start(const Signature& signature, const void* in, void* out, Operation& operation);
  absl::Status Enqueue(const Signature& signature, const void* in, void* out, void* stream);
  // The same three for one send or receive, or for all those of an alltoallv. They may be changed.
  absl::Status Run(std::span<collnet::Transfer> transfers);
  absl::Status Start(std::span<collnet::Transfer> transfers, Operation& operation) {
    return Exchange(transfers, operation, /*waits=*/false);
  }
  absl::Status Enqueue(std::span<collnet::Transfer> transfers, void* stream);
  absl::StatusOr<void*> AllocateOnGpu(size_t bytes) { return gpu_heap_.Allocate(bytes); }
  size_t GpuBytesAt(void* pointer) { return gpu_heap_.SizeOf(pointer); }
  absl::Status Free(void* pointer);

  // Marks the end of a training step.
  void Step() { agent_->page().Step(base::Now()); }

 private:
  absl::Status OpenPlane(const collnet::Settings& settings);
  absl::Status RunAnywhere(const Signature& signature, const void* in, void* out);
  // Whether the call's buffers are a GPU's. It is an error if only one is.
  absl::StatusOr<bool> OnGpu(const Signature& signature, const void* in, void* out) const;
  absl::Status Exchange(std::span<collnet::Transfer> transfers, Operation& operation, bool waits);
  // On the streamer's own stream.
  absl::Status StartOnGpu(const Signature& signature, const void* in, void* out,
                          std::span<const collnet::Transfer> transfers, Operation& operation);
  bool StreamsBusy() const;
  void AwaitSends() const;
  void ObservePairs();
  absl::StatusOr<cuda::Streamer*> Streamer();
  // A call on host memory comes after the stream calls before it.
  absl::Status AwaitStreams();

  ProcessState* process_ = nullptr;
  agent::Agent* agent_ = nullptr;
  control::RendezvousOptions options_;
  collnet::Compression compression_ = collnet::Compression::kOff;
  uint32_t fork_generation_ = base::ForkGeneration();
  uint64_t group_id_ = 0;
  bool one_host_ = false;
  std::unique_ptr<metrics::GroupRecorder> recorder_;
  std::unique_ptr<metrics::GroupRecorder> gpu_steps_;
  std::once_flag pairs_observed_;
  std::unique_ptr<metrics::GroupRecorder> pairs_;
  std::mutex alltoallv_mutex_;  // Keeps the transfers of each in the order of the collectives.
  cuda::DeviceHeap gpu_heap_;
  std::mutex streamer_mutex_;
  std::unique_ptr<cuda::Streamer> owned_streamer_;
  std::atomic<cuda::Streamer*> streamer_{nullptr};
  // After what it records in and calls, and before what calls it from other threads.
  std::unique_ptr<control::DataPlane> plane_;
  agent::Agent::Registration on_abort_;
};

}  // namespace weft::api

#endif  // WEFT_API_C_MEMBER_H_
