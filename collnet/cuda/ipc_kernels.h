#ifndef WEFT_COLLNET_CUDA_IPC_KERNELS_H_
#define WEFT_COLLNET_CUDA_IPC_KERNELS_H_

#include <cuda_runtime_api.h>

#include <array>
#include <cstddef>
#include <cstdint>

#include "base/signature.h"
#include "collnet/fifo/layout.h"

namespace weft::cuda {

inline constexpr int kMaxIpcRanks = 16;
inline constexpr size_t kVectorBytes = 16;

struct ReduceJob {
  DataType type = DataType::kUint8;
  ReduceOp op = ReduceOp::kSum;
  int input_count = 0;  // At least 2.
  int output_count = 0;
  size_t bytes = 0;  // This and the pointers are multiples of kVectorBytes.
  std::array<const std::byte*, kMaxIpcRanks> inputs{};
  std::array<std::byte*, kMaxIpcRanks> outputs{};
};

// Gives the bits that collnet::Reduce does.
cudaError_t LaunchReduce(const ReduceJob& job, cudaStream_t stream);

// In each rank's device memory, and zero at first.
struct BarrierWords {
  uint64_t passed = 0;
  std::array<uint64_t, kMaxIpcRanks> arrived{};  // Each rank writes its own.
};

struct BarrierJob {
  int rank = 0;
  int ranks = 0;
  std::array<BarrierWords*, kMaxIpcRanks> words{};
  fifo::Header* header = nullptr;  // Stopping this FIFO ends the wait.
};

// Ends when every rank's stream has reached its own.
cudaError_t LaunchBarrier(const BarrierJob& job, cudaStream_t stream);

}  // namespace weft::cuda

#endif  // WEFT_COLLNET_CUDA_IPC_KERNELS_H_
