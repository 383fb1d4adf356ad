#ifndef WEFT_COLLNET_CUDA_STAGER_H_
#define WEFT_COLLNET_CUDA_STAGER_H_

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>
#include <deque>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "base/memory.h"
#include "collnet/cuda/group_access.h"
#include "collnet/cuda/runtime.h"
#include "collnet/request.h"

namespace weft::cuda {

// Runs sends and receives on GPU memory, in stream order. The step FIFO will not do for them, since
// each would wait for all before it.
//
// The stream copies what is sent to a *stage* in pinned memory, has a host function post the
// transfers, waits in a kernel for their request, and copies what was received. A lone send is not
// waited for until its stage is next used, so two ranks may each enqueue a send before a receive.
class Stager {
 public:
  // `group` must outlive it.
  explicit Stager(const GroupAccess& group) : group_(group) {}

  // One call at a time.
  absl::Status Enqueue(std::span<const collnet::Transfer> transfers, cudaStream_t stream,
                       bool captured);

  // These two are thread-safe, and make no CUDA call.
  // Whether a send that its stream has left behind is unfinished.
  bool Sending();
  // From now on it does not call the group, and streams pass their transfers by.
  void Detach();

 private:
  // The memory is not CUDA's, since progress threads may outlive CUDA at exit.
  struct Pinned {
    base::Mapping memory;
    std::unique_ptr<std::byte, Releaser<cudaHostUnregister>> registered;
  };
  struct Stage {
    collnet::Request* request = nullptr;  // Pinned. Done while the stage is free.
    void* done_flag = nullptr;            // The request's, as the GPU addresses it.
    std::span<std::byte> memory;
    bool lone_sends = false;
  };
  struct Job {
    Stager* stager = nullptr;
    collnet::Request* request = nullptr;
    std::vector<collnet::Transfer> transfers;
    bool captured = false;  // It is run again with each replay.
    std::list<Job>::iterator self;
  };

  absl::StatusOr<Stage*> FindStage(std::span<const collnet::Transfer> transfers,
                                   cudaStream_t stream, bool captured);
  absl::StatusOr<std::byte*> Pin(size_t bytes);
  static void Post(void* job);

  const GroupAccess& group_;
  // Freeing would wait for every kernel, so outgrown stages stay. They double, which bounds that.
  std::vector<Pinned> pinned_;
  // By stream, and by the peer of a lone send. Each captured call has one of its own.
  std::map<std::pair<uint64_t, int>, Stage*> by_use_;

  std::mutex mutex_;  // Never held across a CUDA call, since host functions take it.
  std::deque<Stage> stages_;
  std::list<Job> jobs_;
  bool detached_ = false;
};

}  // namespace weft::cuda

#endif  // WEFT_COLLNET_CUDA_STAGER_H_
