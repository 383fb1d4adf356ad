// NCCL runs an allgather or reduce-scatter as windows over an array in which each rank owns one
// slice. A window may start or end inside a slice, span several, and miss a rank's own altogether.
#ifndef WEFT_COLLNET_NCCL_WINDOW_H_
#define WEFT_COLLNET_NCCL_WINDOW_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "metrics/signature.h"

namespace weft::nccl {

// In bytes, and the same on every rank.
struct Window {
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

// One collective of a window.
struct Piece {
  int32_t root = kNoRoot;  // The slice's owner, or kNoRoot for all slices at once.
  size_t start = 0;        // From the start of the window.
  size_t bytes = 0;        // In one slice.

  bool operator==(const Piece&) const = default;
};

// Calls `visit` with each piece of a window that fits, in order.
void ForEachPiece(const Window& window, int ranks, auto visit) {
  if (window.bytes == window.slice * ranks) {
    visit(Piece{.bytes = window.slice});
    return;
  }
  for (size_t start = 0; start < window.bytes;) {
    const size_t position = window.offset + start;
    const size_t bytes = std::min(window.bytes - start, window.slice - position % window.slice);
    visit(Piece{static_cast<int32_t>(position / window.slice), start, bytes});
    start += bytes;
  }
}

}  // namespace weft::nccl

#endif  // WEFT_COLLNET_NCCL_WINDOW_H_
