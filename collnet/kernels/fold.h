// The vector loops under Reduce(). They know nothing of tails, alignment or deep trees.
#ifndef WEFT_COLLNET_KERNELS_FOLD_H_
#define WEFT_COLLNET_KERNELS_FOLD_H_

#include <cstddef>
#include <span>

#include "base/signature.h"

namespace weft::collnet::kernels {

// The most inputs that one loop reads: three levels of the tree.
inline constexpr size_t kFanIn = 8;
// A loop advances by steps of four vectors of widened values.
inline constexpr size_t kMaxStepBytes = 256;

using Inputs = std::span<const std::byte* const>;

// Where a loop puts finished elements.
struct Sink {
  std::span<std::byte* const> outputs;
  size_t offset = 0;  // Bytes into each output.
  size_t divisor = 1;
  size_t streaming = 0;  // So many of the first outputs bypass the cache, if aligned to a vector.
};

// The loops for one type and op. `bytes` counts the elements as stored, and is a whole number of
// steps. A partial result is `widening` times as long, and only the same Kernel can read it.
struct Kernel {
  // Reduces up to kFanIn inputs, from `offset` bytes into each: into `partial`, or if that is null
  // into `sink`.
  using Fold = void(Inputs inputs, size_t offset, size_t bytes, std::byte* partial,
                    const Sink& sink);

  Fold* fold;
  Fold* merge;  // The same for inputs that are partial results; `bytes` is then their length.
  void (*finish)(const std::byte* partial, size_t bytes, const Sink& sink);
  // Between a partial result and its values in their own order. `bytes` is the length of both.
  void (*to_order)(const std::byte* partial, size_t bytes, std::byte* values);
  void (*from_order)(const std::byte* values, size_t bytes, std::byte* partial);
  size_t step_bytes;  // A power of two.
  size_t widening;
};

// For the best instruction set of this CPU. The loops need the default floating-point mode.
const Kernel& FindKernel(DataType type, ReduceOp op);

}  // namespace weft::collnet::kernels

#endif  // WEFT_COLLNET_KERNELS_FOLD_H_
