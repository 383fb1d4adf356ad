#ifndef WEFT_COLLNET_STRAND_CODER_H_
#define WEFT_COLLNET_STRAND_CODER_H_

#include <cstddef>
#include <span>
#include <vector>

#include "collnet/codec/codec.h"
#include "collnet/strand/backlog.h"
#include "collnet/strand/flights.h"

namespace weft::collnet {

// Encodes a flight's input and decodes to its output. A codec's blocks may straddle the ranges that
// the caller fed, and this hides that.
class Coder {
 public:
  // `backlog` must outlive it.
  explicit Coder(const Backlog& backlog) : backlog_(backlog) {}

  // As EncodeLossless and EncodeInt8.
  size_t Encode(Codec codec, const Flight& flight, std::byte* to);
  // The input as its owner would decode it from int8. Valid until the next call.
  std::span<const std::byte> Rounded(const Flight& flight) { return Round(flight, Input(flight)); }
  // The same for the flight's result.
  std::span<const std::byte> Round(const Flight& flight, std::span<const std::byte> data);
  // False if the payload is corrupt.
  bool Decode(Codec codec, std::span<const std::byte> payload, const Flight& flight);

 private:
  std::span<const std::byte> Input(const Flight& flight);
  std::span<std::byte> Scratch(size_t bytes);

  const Backlog& backlog_;
  std::vector<std::byte> scratch_;
};

}  // namespace weft::collnet

#endif  // WEFT_COLLNET_STRAND_CODER_H_
