#include "transport/channel/framer.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace weft::transport {
namespace {

uint32_t SizeAt(const std::byte* record) {
  uint32_t bytes = 0;
  std::memcpy(&bytes, record, sizeof(bytes));
  return bytes;
}

}  // namespace

OutboundFrame Framer::Cut(uint64_t from, uint64_t committed, const Ack& ack) {
  uint64_t slot = from & (ring_.size() - 1);
  // A wrap is told by the frame after it, which saves a write.
  const uint64_t gap =
      SizeAt(&ring_[slot]) == Channel::kWrap ? ring_.size() - std::exchange(slot, 0) : 0;
  from += gap;
  const uint64_t limit = std::min(committed - from, ring_.size() - slot);
  std::byte* start = &ring_[slot];
  uint64_t span = 0;  // Of the ring.
  uint64_t used = 0;  // Of that, the bytes worth sending.
  while (span < limit && span < kFullFrameBytes && SizeAt(start + span) != Channel::kWrap) {
    used = span + Channel::kPrefixBytes + SizeAt(start + span);
    span += Channel::Footprint(SizeAt(start + span));
  }
  const FramePrefix prefix{.record_bytes = SizeAt(start),
                           .frame_lines = static_cast<uint32_t>(span / kLineBytes),
                           .gap_lines = static_cast<uint32_t>(gap / kLineBytes),
                           .ack = ack};
  std::memcpy(start, &prefix, sizeof(prefix));

  OutboundFrame frame{.begin = from / kLineBytes,
                      .end = (from + span) / kLineBytes,
                      .source = {start, used},
                      .offset = area_offset_ + slot};
  if (!attached_.empty() && attached_.front().to + attached_.front().data.size() == start + used) {
    frame.tail = attached_.front().data;
    frame.source = frame.source.first(used - frame.tail.size());
    attached_.Pop();
  }
  return frame;
}

}  // namespace weft::transport
