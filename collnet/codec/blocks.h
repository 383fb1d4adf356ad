// The codecs' formats, and their vector loops. These know nothing of tails or of lengths.
#ifndef WEFT_COLLNET_CODEC_BLOCKS_H_
#define WEFT_COLLNET_CODEC_BLOCKS_H_

#include <cstddef>
#include <cstdint>

#include "base/signature.h"

namespace weft::collnet::blocks {

inline constexpr size_t kValues = 128;  // In a block.

// The lossless codec takes a value of 2 or 4 bytes for a bfloat16 or a float32, and splits a block
// into *planes* of one byte from each value: the exponent; the sign, below the fraction's first 7
// bits; and of 4 bytes, the lower two. A block is a byte with two bits for the form of each plane,
// the exponents' lowest, and then the planes in that order.
//
//   Form  Exponents                                     Any other plane
//   0     nothing: all are zero                         nothing: all are zero
//   1     the largest; 3 bitmaps of each one's offset   a bitmap of those that are not zero, and
//         below that; those whose offset is 7 or more   those
//   2     the same, but those are all zero, and absent  not used
//   3     all 128                                       all 128
struct Lossless {
  // Each block takes at most a byte more than it had. Returns the end of what was written.
  std::byte* (*encode)(const std::byte* in, size_t blocks, std::byte* out);
  // Reads nothing from `end` on. Returns the end of what was read, or null if it is corrupt.
  const std::byte* (*decode)(const std::byte* in, const std::byte* end, size_t blocks,
                             std::byte* out);
};

// An int8 block is a float32 scale, and a signed byte for each value. A negative scale marks a
// block in which the bytes -128, -127 and 127 stand for NaN and the infinities.
inline constexpr size_t kScaleBytes = sizeof(float);
struct Int8 {
  void (*encode)(const std::byte* in, size_t blocks, std::byte* out);
  // False if a scale is not finite.
  bool (*decode)(const std::byte* in, size_t blocks, std::byte* out);
};

// For the best instruction set of this CPU; all give the same bytes. `width` is 2 or 4.
const Lossless& FindLossless(size_t width);
// For float16, bfloat16 and float32. Its loops need the default floating-point mode.
const Int8& FindInt8(DataType type);

}  // namespace weft::collnet::blocks

#endif  // WEFT_COLLNET_CODEC_BLOCKS_H_
