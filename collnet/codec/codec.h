// Codecs turn data into fewer bytes and back. A *payload* is the data's size in 4 bytes, then its
// whole blocks as blocks.h describes them, then the rest: as it is, or as a shorter int8 block.
//
// Pointers need no alignment. Nothing here allocates, or depends on the CPU or on the caller's
// floating-point mode.
#ifndef WEFT_COLLNET_CODEC_CODEC_H_
#define WEFT_COLLNET_CODEC_CODEC_H_

#include <cstddef>
#include <cstdint>
#include <span>

#include "base/signature.h"

namespace weft::collnet {

// The numbers appear on the wire.
enum class Codec : uint8_t { kRaw, kLossless, kInt8 };

// A whole number of blocks, of either codec and any type.
inline constexpr size_t kBlockBytes = 512;

// Writes the lossless payload of `in`, which has under 4 GiB, and returns its size. `out` has room
// for as much as `in`. Gives up early and returns 0 if the data does not shrink enough to be worth
// decoding. Any bytes come back; `type` only says how wide their values are likely to be.
size_t EncodeLossless(DataType type, std::span<const std::byte> in, std::byte* out);

constexpr bool HasInt8(DataType type) {
  return type == DataType::kFloat16 || type == DataType::kBfloat16 || type == DataType::kFloat32;
}
// These need a type that has it, and whole elements. A payload can exceed a few elements' size.
size_t Int8Bytes(DataType type, size_t bytes);
size_t EncodeInt8(DataType type, std::span<const std::byte> in, std::byte* out);
// Gives what decoding would give for `in`. `out` may be `in`.
void RoundToInt8(DataType type, std::span<const std::byte> in, std::byte* out);

// What a payload says that it decodes to, or 0 if it is too short to say.
size_t DecodedBytes(std::span<const std::byte> payload);

// Decodes one payload from its start, in as many parts as is wanted. It trusts nothing in it.
class Decoder {
 public:
  // `payload` must stay while it is read. False if it cannot be `bytes` of that type and codec.
  bool Open(Codec codec, DataType type, std::span<const std::byte> payload, size_t bytes);

  // Fills `to` with the next bytes: a multiple of kBlockBytes, or all that are left. False if the
  // payload is corrupt.
  bool Read(std::span<std::byte> to);
  // The same for a reader that goes at its own pace: the bytes from `offset` to the end of a tile.
  // `offset` is within what the last call gave or at its end, and short of the end of all. `tile`
  // is the same each time, and a multiple of kBlockBytes. Empty if the payload is corrupt.
  std::span<const std::byte> From(size_t offset, std::span<std::byte> tile);

 private:
  bool ReadLossless(std::span<std::byte> to);
  bool ReadInt8(std::span<std::byte> to);

  Codec codec_ = Codec::kRaw;
  DataType type_ = DataType::kUint8;
  std::span<const std::byte> rest_;
  size_t bytes_ = 0;
  size_t done_ = 0;
};

}  // namespace weft::collnet

#endif  // WEFT_COLLNET_CODEC_CODEC_H_
