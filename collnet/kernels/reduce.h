// The reduction kernels.
//
// The order is a promise to users: a pairwise tree over the inputs, (0+1), (2+3), ..., level by
// level, an odd one moving up unchanged. Five inputs give ((0+1)+(2+3))+4. Floats narrower than 32
// bits are widened first and rounded once, to nearest even. Integers wrap. Average divides the
// finished sum before that rounding; for integers it truncates.
//
// The corners follow NCCL. Min and max skip NaNs unless every input is one, and put -0 below +0.
// The 8-bit floats saturate: whatever exceeds the largest finite value, infinity too, becomes that
// value. A single input is copied unchanged.
#ifndef WEFT_COLLNET_KERNELS_REDUCE_H_
#define WEFT_COLLNET_KERNELS_REDUCE_H_

#include <cstddef>
#include <cstdint>
#include <span>

#include "base/signature.h"

namespace weft::collnet {

enum class Stores : uint8_t {
  kCached,
  // The outputs will not be read soon, so they may bypass the cache.
  kNonTemporal,
  kFirstNonTemporal,  // That holds for the first output alone.
};

// Writes the reduction of `count` elements of `inputs` to every one of `outputs`. Neither list is
// empty. Pointers need no alignment. An output may equal an input, but not overlap one otherwise.
// The result does not depend on the caller's floating-point mode, and is ordered before later
// stores. Allocates nothing; safe from any thread.
void Reduce(DataType type, ReduceOp op, std::span<const std::byte* const> inputs,
            std::span<std::byte* const> outputs, size_t count, Stores stores = Stores::kCached);

// As memcpy.
void Copy(std::byte* to, const std::byte* from, size_t bytes, Stores stores);

}  // namespace weft::collnet

#endif  // WEFT_COLLNET_KERNELS_REDUCE_H_
