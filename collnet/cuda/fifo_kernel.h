#ifndef WEFT_COLLNET_CUDA_FIFO_KERNEL_H_
#define WEFT_COLLNET_CUDA_FIFO_KERNEL_H_

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>

#include "collnet/fifo/cut.h"
#include "collnet/fifo/layout.h"

namespace weft::cuda {

// In device memory, and zero at first, so that a graph's replays carry on from each other.
struct FifoPosition {
  uint64_t next_step = 0;
  unsigned finished_blocks = 0;
};

struct FifoJob {
  fifo::Cut cut;
  fifo::Layout layout;
  std::byte* fifo = nullptr;  // As the GPU addresses it.
  FifoPosition* position = nullptr;
  const std::byte* in = nullptr;
  std::byte* out = nullptr;
};

// Feeds one collective's steps to the FIFO, and drains their results. A block serves each slot.
cudaError_t LaunchFifoKernel(const FifoJob& job, cudaStream_t stream);
// Holds the stream until the byte at `flag`, in pinned memory, is not 0.
cudaError_t LaunchAwaitFlag(const void* flag, cudaStream_t stream);
// CUDA would load each at its first launch, which waits for the kernels that are running.
cudaError_t LoadFifoKernels();

}  // namespace weft::cuda

#endif  // WEFT_COLLNET_CUDA_FIFO_KERNEL_H_
