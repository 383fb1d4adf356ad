// The arithmetic of collnet/kernels/reduce.h, for a GPU.
#ifndef WEFT_COLLNET_CUDA_FORMATS_CUH_
#define WEFT_COLLNET_CUDA_FORMATS_CUH_

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>

#include <cstdint>
#include <type_traits>

#include "base/signature.h"

namespace weft::cuda {

template <typename T>
struct Plain {
  using Stored = T;
  using Wide = T;
  __device__ static T Widen(T value) { return value; }
  __device__ static T Narrow(T value) { return value; }
};

// CUDA's conversions round to nearest even, and those to 8 bits saturate.
template <typename T>
struct Small {
  using Stored = T;
  using Wide = float;
  __device__ static float Widen(T value) { return static_cast<float>(value); }
  __device__ static T Narrow(float value) { return T(value); }
};

template <ReduceOp kOp, typename T>
__device__ T Combine(T a, T b) {
  constexpr bool kMin = kOp == ReduceOp::kMin;
  if constexpr (kOp == ReduceOp::kSum || kOp == ReduceOp::kProd) {
    using Wrapping = std::conditional_t<!std::is_integral_v<T>, T,
                                        std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>>;
    const auto x = static_cast<Wrapping>(a);
    const auto y = static_cast<Wrapping>(b);
    return static_cast<T>(kOp == ReduceOp::kSum ? x + y : x * y);
  } else if constexpr (std::is_integral_v<T>) {
    return (a < b) == kMin ? a : b;
  } else {
    if (isnan(a)) return b;
    if (isnan(b)) return a;
    return (a < b || (a == b && signbit(a))) == kMin ? a : b;
  }
}

}  // namespace weft::cuda

#endif  // WEFT_COLLNET_CUDA_FORMATS_CUH_
