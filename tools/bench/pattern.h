// Inputs whose reduction is known exactly, in every type and for any number of ranks.
//
// Inputs are small integers, so every partial result is exact in float32 and the answer does not
// depend on the order of the sum. It is computed here without the kernels under test. Buffers
// repeat a period of prime length, so that gigabytes are checked at the speed of memcmp and a chunk
// that lands in the wrong place still shows.
#ifndef WEFT_TOOLS_BENCH_PATTERN_H_
#define WEFT_TOOLS_BENCH_PATTERN_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "base/signature.h"

namespace weft::bench {

// How far rounded values are from exact ones.
struct Distance {
  // The norm of the difference over that of the exact values. Always finite.
  double error = 0;
  // Elements too far off for any rounding. In a large buffer, a norm would hide a few.
  uint64_t strays = 0;
};

// An endless series of elements.
class Series {
 public:
  // `period` holds the elements' bits.
  Series(DataType type, std::span<const uint64_t> period);

  // Writes the start of the series.
  void Fill(std::span<std::byte> buffer) const;
  // Counts the elements of `buffer` that differ from the series from element `first` on.
  uint64_t CountWrong(std::span<const std::byte> buffer, uint64_t first = 0) const;
  // Compares the same elements by value. The type must be a float.
  Distance DistanceTo(std::span<const std::byte> buffer, uint64_t first = 0) const;

 private:
  DataType type_;
  size_t element_bytes_;
  std::vector<std::byte> period_;
};

struct Pattern {
  DataType type;
  ReduceOp op;
  int ranks;
  // Patterns with different seeds differ, so that a stale result is a wrong one.
  uint64_t seed;

  Series Input(int rank) const;
  Series Reduced() const;
};

// The bits of `value` in `type`, rounded to nearest even or, for integers, truncated. The value
// must be within the type's range.
uint64_t Encode(DataType type, double value);
// The value of a float's bits. In float16 and 8-bit floats, NaN and infinity become large numbers.
double Decode(DataType type, uint64_t bits);

}  // namespace weft::bench

#endif  // WEFT_TOOLS_BENCH_PATTERN_H_
