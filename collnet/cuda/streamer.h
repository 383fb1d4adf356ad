#ifndef WEFT_COLLNET_CUDA_STREAMER_H_
#define WEFT_COLLNET_CUDA_STREAMER_H_

#include <memory>

#include "absl/status/statusor.h"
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
  // On the calling thread's current GPU. `fifo` is what fifo::End::Open takes.
  static absl::StatusOr<std::unique_ptr<Streamer>> Create(base::Fd fifo, GroupAccess group);
  // Stops, and waits for its kernels to end.
  virtual ~Streamer() = default;

  // `stream` is a cudaStream_t. The first call with data is a collective on the host too.
  virtual absl::Status Enqueue(const Signature& signature, const void* in, void* out,
                               void* stream) = 0;
  // These two know nothing of graphs' replays.
  virtual absl::Status Await() = 0;
  virtual bool Busy() = 0;
  // Makes every kernel give up, now and later. Takes no lock and makes no CUDA call.
  virtual void Stop() = 0;
};

}  // namespace weft::cuda

#endif  // WEFT_COLLNET_CUDA_STREAMER_H_
