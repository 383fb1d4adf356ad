#ifndef WEFT_COLLNET_CUDA_STREAMER_H_
#define WEFT_COLLNET_CUDA_STREAMER_H_

#include <memory>
#include <optional>
#include <span>

#include "absl/status/statusor.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/signature.h"
#include "collnet/cuda/group_access.h"

namespace weft::cuda {

// Runs one rank's collectives on GPU memory, in stream order. Thread-safe.
//
// Each is a kernel that feeds the step FIFO. If the whole group is on one host and can use CUDA
// IPC, that kernel sends only the signature, and the GPUs then exchange the data themselves. No
// progress thread ever makes a CUDA call.
class Streamer {
 public:
  // Tells when a collective has ended. Destroy it before the streamer.
  class Mark {
   public:
    virtual ~Mark() = default;
    // The outcome, unless the deadline passes first.
    virtual std::optional<absl::Status> WaitUntil(Nanos deadline) = 0;
  };

  // On the calling thread's current GPU. `fifo` is what fifo::End::Open takes.
  static absl::StatusOr<std::unique_ptr<Streamer>> Create(base::Fd fifo, GroupAccess group);
  // Stops, and waits for its kernels to end.
  virtual ~Streamer() = default;

  // `stream` is a cudaStream_t. The first call with data is a collective on the host too.
  virtual absl::Status Enqueue(const Signature& signature, const void* in, void* out,
                               void* stream) = 0;
  // The same on a stream of its own, which first waits for what the default stream has been given.
  // `transfers` are an alltoallv's, or none.
  virtual absl::StatusOr<std::unique_ptr<Mark>> Start(
      const Signature& signature, const void* in, void* out,
      std::span<const collnet::Transfer> transfers) = 0;
  // With an `agreement`, the transfers are that collective's data, and keep its place in the order.
  virtual absl::Status Exchange(const std::optional<Signature>& agreement,
                                std::span<const collnet::Transfer> transfers, void* stream) = 0;
  // These two are about collectives, and know nothing of graphs' replays.
  virtual absl::Status Await() = 0;
  virtual bool Busy() = 0;
  // Waits up to `patience` for the sends that streams have left behind. Makes no CUDA call.
  virtual void AwaitSends(Nanos patience) = 0;
  // Before the group goes: from now on nothing calls it.
  virtual void Detach() = 0;
  // Makes every kernel give up, now and later. Takes no lock and makes no CUDA call.
  virtual void Stop() = 0;
};

}  // namespace weft::cuda

#endif  // WEFT_COLLNET_CUDA_STREAMER_H_
