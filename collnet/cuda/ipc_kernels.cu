#include "collnet/cuda/formats.cuh"
#include "collnet/cuda/ipc_kernels.h"
#include "collnet/cuda/wait.cuh"

namespace weft::cuda {
namespace {

constexpr unsigned kThreads = 256;

template <typename Format>
struct Vector {
  static constexpr int kCount = kVectorBytes / sizeof(typename Format::Stored);
  typename Format::Wide values[kCount];
};

// The pairwise tree over kWidth inputs from `first` on, as far as there are any.
template <typename Format, ReduceOp kOp, int kWidth>
__device__ __forceinline__ Vector<Format> Tree(const ReduceJob& job, int first, size_t index) {
  Vector<Format> left;
  if constexpr (kWidth == 1) {
    const uint4 word = __ldcs(reinterpret_cast<const uint4*>(job.inputs[first]) + index);
    typename Format::Stored stored[left.kCount];
    memcpy(stored, &word, sizeof(word));
    for (int i = 0; i < left.kCount; ++i) left.values[i] = Format::Widen(stored[i]);
  } else {
    left = Tree<Format, kOp, kWidth / 2>(job, first, index);
    if (first + kWidth / 2 < job.input_count) {
      const Vector<Format> right = Tree<Format, kOp, kWidth / 2>(job, first + kWidth / 2, index);
      for (int i = 0; i < left.kCount; ++i)
        left.values[i] = Combine<kOp>(left.values[i], right.values[i]);
    }
  }
  return left;
}

// An average is a sum, divided.
template <typename Format, ReduceOp kOp>
__global__ void __launch_bounds__(kThreads) Reduce(const __grid_constant__ ReduceJob job) {
  const size_t index = size_t{blockIdx.x} * kThreads + threadIdx.x;
  if (index >= job.bytes / kVectorBytes) return;
  Vector<Format> result = Tree<Format, kOp, kMaxIpcRanks>(job, 0, index);
  if (kOp == ReduceOp::kSum && job.op == ReduceOp::kAvg) {
    for (auto& value : result.values) value /= static_cast<decltype(+value)>(job.input_count);
  }
  typename Format::Stored stored[result.kCount];
  for (int i = 0; i < result.kCount; ++i) stored[i] = Format::Narrow(result.values[i]);
  uint4 word;
  memcpy(&word, stored, sizeof(word));
  for (int i = 0; i < job.output_count; ++i) reinterpret_cast<uint4*>(job.outputs[i])[index] = word;
}

using Kernel = void (*)(ReduceJob);

// In ReduceOp's order.
template <typename Format>
constexpr std::array<Kernel, kReduceOps> kOps = {
    Reduce<Format, ReduceOp::kSum>, Reduce<Format, ReduceOp::kProd>, Reduce<Format, ReduceOp::kMax>,
    Reduce<Format, ReduceOp::kMin>, Reduce<Format, ReduceOp::kSum>};

__global__ void Barrier(const __grid_constant__ BarrierJob job) {
  BarrierWords& own = *job.words[job.rank];
  const uint64_t number = own.passed + 1;
  __syncthreads();
  __threadfence_system();
  Store(job.words[threadIdx.x]->arrived[job.rank], number);
  Wait(*job.header, [&] { return Load(own.arrived[threadIdx.x]) >= number; });
  __threadfence_system();
  if (threadIdx.x == 0) own.passed = number;
}

}  // namespace

cudaError_t LaunchReduce(const ReduceJob& job, cudaStream_t stream) {
  // In DataType's order.
  static constexpr std::array<std::array<Kernel, kReduceOps>, kDataTypes> kKernels = {
      kOps<Plain<int8_t>>,        kOps<Plain<uint8_t>>,       kOps<Plain<int32_t>>,
      kOps<Plain<uint32_t>>,      kOps<Plain<int64_t>>,       kOps<Plain<uint64_t>>,
      kOps<Small<__half>>,        kOps<Plain<float>>,         kOps<Plain<double>>,
      kOps<Small<__nv_bfloat16>>, kOps<Small<__nv_fp8_e4m3>>, kOps<Small<__nv_fp8_e5m2>>};
  const auto blocks = static_cast<unsigned>((job.bytes / kVectorBytes + kThreads - 1) / kThreads);
  kKernels[static_cast<int>(job.type)][static_cast<int>(job.op)]<<<blocks, kThreads, 0, stream>>>(
      job);
  return cudaGetLastError();
}

cudaError_t LaunchBarrier(const BarrierJob& job, cudaStream_t stream) {
  Barrier<<<1, job.ranks, 0, stream>>>(job);
  return cudaGetLastError();
}

}  // namespace weft::cuda
