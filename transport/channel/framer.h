#ifndef WEFT_TRANSPORT_CHANNEL_FRAMER_H_
#define WEFT_TRANSPORT_CHANNEL_FRAMER_H_

#include <cstddef>
#include <cstdint>
#include <span>

#include "base/queue.h"
#include "transport/channel/frame_format.h"
#include "transport/channel/send_queue.h"

namespace weft::transport {

// Cuts the records of one outbound stream into frames. Belongs to one progress loop.
class Framer {
 public:
  // Small records share a frame, but a large one goes alone: none is usable until its frame is
  // whole.
  static constexpr uint64_t kFullFrameBytes = 16 << 10;

  // `ring` starts `area_offset` bytes into its area, and must outlive the framer.
  Framer(std::span<std::byte> ring, uint64_t area_offset)
      : ring_(ring), area_offset_(area_offset) {}

  // Sends `data`, of kFullFrameBytes or more, from where it lies. It ends the record at `to`.
  void Attach(const std::byte* to, std::span<const std::byte> data) { attached_.Push({to, data}); }
  // The frame that starts at stream offset `from`, which is before `committed`.
  OutboundFrame Cut(uint64_t from, uint64_t committed, const Ack& ack);

 private:
  struct Attached {
    const std::byte* to = nullptr;
    std::span<const std::byte> data;
  };

  const std::span<std::byte> ring_;
  const uint64_t area_offset_;
  base::Queue<Attached> attached_;  // Not in a frame yet.
};

}  // namespace weft::transport

#endif  // WEFT_TRANSPORT_CHANNEL_FRAMER_H_
