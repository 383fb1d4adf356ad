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
#include <vector>

#include "base/signature.h"

namespace weft::collnet {

enum class Stores : uint8_t {
  kCached,
  // The outputs will not be read soon, so they may bypass the cache.
  kNonTemporal,
  kFirstNonTemporal,  // That holds for the first output alone.
};

// A result this large leaves the cache before anyone reads it.
constexpr Stores StoresFor(uint64_t result_bytes) {
  return result_bytes >= 8 << 20 ? Stores::kNonTemporal : Stores::kCached;
}

// Writes the reduction of `count` elements of `inputs` to every one of `outputs`. Neither list is
// empty. Pointers need no alignment. An output may equal an input, but not overlap one otherwise.
// The result does not depend on the caller's floating-point mode, and is ordered before later
// stores. Allocates nothing; safe from any thread.
void Reduce(DataType type, ReduceOp op, std::span<const std::byte* const> inputs,
            std::span<std::byte* const> outputs, size_t count, Stores stores = Stores::kCached);

// A *partial* is the value of a subtree, which has been neither divided nor rounded.
constexpr DataType PartialType(DataType type, ReduceOp op) {
  const bool narrow = type == DataType::kFloat16 || type >= DataType::kBfloat16;
  return narrow && op != ReduceOp::kMin && op != ReduceOp::kMax ? DataType::kFloat32 : type;
}
// As Reduce, but `partial` gets elements of PartialType.
void ReduceToPartial(DataType type, ReduceOp op, std::span<const std::byte* const> inputs,
                     std::byte* partial, size_t count);

// The part of the tree that covers those inputs.
struct Subtree {
  int32_t first = 0;
  int32_t size = 0;

  bool operator==(const Subtree&) const = default;
};
struct SubtreeValue {
  Subtree subtree;
  const std::byte* data = nullptr;  // The input itself for a subtree of one, and else a partial.
};
// The bytes of that data, for each byte of an input.
constexpr size_t Widening(Subtree subtree, DataType type, ReduceOp op) {
  return subtree.size == 1 ? 1 : SizeOf(PartialType(type, op)) / SizeOf(type);
}

// Finishes reductions that were begun elsewhere. Keeps its scratch space. Not thread-safe.
class SubtreeReducer {
 public:
  // Gives what Reduce would for all the inputs. `values` are two or more, and cover them in order.
  void Reduce(DataType type, ReduceOp op, std::span<const SubtreeValue> values,
              std::span<std::byte* const> outputs, size_t count);

 private:
  std::vector<std::byte> tiles_;
  std::vector<const std::byte*> partials_;
  std::vector<int32_t> sizes_;
};

// As memcpy.
void Copy(std::byte* to, const std::byte* from, size_t bytes, Stores stores);

}  // namespace weft::collnet

#endif  // WEFT_COLLNET_KERNELS_REDUCE_H_
