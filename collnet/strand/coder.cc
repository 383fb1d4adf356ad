#include "collnet/strand/coder.h"

#include <algorithm>
#include <cstring>

namespace weft::collnet {

std::span<std::byte> Coder::Scratch(size_t bytes) {
  if (scratch_.size() < bytes) scratch_.resize(bytes);
  return {scratch_.data(), bytes};
}

std::span<const std::byte> Coder::Input(const Flight& flight) {
  const size_t bytes = flight.chunk.bytes;
  const std::byte* whole = nullptr;
  backlog_.ForEachSegment(flight.range, flight.chunk, [&](const Backlog::Segment& segment) {
    whole = segment.bytes == bytes ? segment.in : Scratch(bytes).data();
    if (segment.bytes != bytes) std::memcpy(&scratch_[segment.offset], segment.in, segment.bytes);
  });
  return {whole, bytes};
}

size_t Coder::Encode(Codec codec, const Flight& flight, std::byte* to) {
  return codec == Codec::kInt8 ? EncodeInt8(flight.header.type, Input(flight), to)
                               : EncodeLossless(flight.header.type, Input(flight), to);
}

std::span<const std::byte> Coder::Round(const Flight& flight, std::span<const std::byte> data) {
  const std::span<std::byte> rounded = Scratch(data.size());
  RoundToInt8(flight.header.type, data, rounded.data());
  return rounded;
}

bool Coder::Decode(Codec codec, std::span<const std::byte> payload, const Flight& flight) {
  constexpr size_t kTileBytes = 32 * kBlockBytes;  // It stays in the first-level cache.
  Decoder decoder;
  bool sound = decoder.Open(codec, flight.header.type, payload, flight.chunk.bytes);
  backlog_.ForEachSegment(flight.range, flight.chunk, [&](const Backlog::Segment& segment) {
    if (segment.bytes == flight.chunk.bytes && flight.stores == Stores::kCached) {
      sound = sound && decoder.Read({segment.out, segment.bytes});
      return;
    }
    for (size_t done = 0; sound && done < segment.bytes;) {
      const std::span<const std::byte> part =
          decoder.From(segment.offset + done, Scratch(kTileBytes));
      const size_t bytes = std::min(part.size(), segment.bytes - done);
      sound = bytes > 0;
      if (sound) Copy(segment.out + done, part.data(), bytes, flight.stores);
      done += bytes;
    }
  });
  return sound;
}

}  // namespace weft::collnet
