#include "collnet/fifo/lines.h"

#include <cstring>

#include "collnet/fifo/layout.h"

namespace weft::fifo {

void WriteLines(const std::byte* data, const Extent& extent, uint32_t flag, uint64_t* lines) {
  for (size_t slice = 0; slice < extent.slices; ++slice) {
    const std::byte* from = data + slice * extent.stride;
    uint64_t* line = lines + slice * SliceStride(extent.bytes) / 4;
    for (size_t at = 0; at < extent.bytes; at += 4) {
      uint32_t word = 0;
      if (extent.bytes - at >= 4) {
        std::memcpy(&word, from + at, 4);
      } else {
        std::memcpy(&word, from + at, extent.bytes - at);
      }
      Store(*line++, Line(word, flag));
    }
  }
}

bool ReadLines(uint64_t* lines, uint32_t flag, const Extent& extent, std::byte* data) {
  if (extent.bytes == 0 || extent.slices == 0) return true;
  // The last line tends to come last, so a reader that is early gives up here.
  const size_t stride = SliceStride(extent.bytes) / 4;
  if (FlagOf(Load(lines[(extent.slices - 1) * stride + (extent.bytes - 1) / 4])) != flag) {
    return false;
  }
  for (size_t slice = 0; slice < extent.slices; ++slice) {
    std::byte* to = data + slice * extent.stride;
    uint64_t* line = lines + slice * stride;
    for (size_t at = 0; at < extent.bytes; at += 4) {
      const uint64_t word = Load(*line++);
      if (FlagOf(word) != flag) return false;
      if (extent.bytes - at >= 4) {
        std::memcpy(to + at, &word, 4);
      } else {
        std::memcpy(to + at, &word, extent.bytes - at);
      }
    }
  }
  return true;
}

void ScrubLines(uint64_t* lines, size_t count) {
  for (size_t i = 0; i < count; ++i) Store(lines[i], 0);
}

}  // namespace weft::fifo
