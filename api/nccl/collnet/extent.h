// NCCL runs an allgather or reduce-scatter as extents over an array in which each rank owns one
// slice. An extent may start or end inside a slice, span several, and miss a rank's own altogether.
// NCCL's word for one is a window, which in Weft means the bytes in flight.
#ifndef WEFT_API_NCCL_COLLNET_EXTENT_H_
#define WEFT_API_NCCL_COLLNET_EXTENT_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "base/signature.h"

namespace weft::nccl {

// In bytes, and the same on every rank.
struct Extent {
  size_t slice = 0;
  size_t offset = 0;
  size_t bytes = 0;

  // Whether it lies inside the array of `ranks` slices, and cuts no element.
  bool Fits(int ranks, size_t element) const {
    size_t total = 0;
    return !__builtin_mul_overflow(slice, ranks, &total) && offset <= total &&
           bytes <= total - offset && (slice | offset | bytes) % element == 0;
  }
};

// One collective of an extent.
struct ExtentPart {
  int32_t root = kNoRoot;  // The slice's owner, or kNoRoot for all slices at once.
  size_t start = 0;        // From the start of the extent.
  size_t bytes = 0;        // In one slice.

  bool operator==(const ExtentPart&) const = default;
};

// Calls `visit` with each part of an extent that fits, in order.
void ForEachPart(const Extent& extent, int ranks, auto visit) {
  if (extent.bytes == extent.slice * ranks) {
    visit(ExtentPart{.bytes = extent.slice});
    return;
  }
  for (size_t start = 0; start < extent.bytes;) {
    const size_t position = extent.offset + start;
    const size_t bytes = std::min(extent.bytes - start, extent.slice - position % extent.slice);
    visit(ExtentPart{static_cast<int32_t>(position / extent.slice), start, bytes});
    start += bytes;
  }
}

}  // namespace weft::nccl

#endif  // WEFT_API_NCCL_COLLNET_EXTENT_H_
