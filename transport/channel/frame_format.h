// What a fabric channel puts on its lanes.
#ifndef WEFT_TRANSPORT_CHANNEL_FRAME_FORMAT_H_
#define WEFT_TRANSPORT_CHANNEL_FRAME_FORMAT_H_

#include <array>
#include <cstddef>
#include <cstdint>

#include "transport/channel/channel.h"
#include "transport/channel/lane.h"

namespace weft::transport {

// A *sequence* is what frames are counted in: each stream is one, and the direct writes are
// another. Positions count a stream's 64-byte lines, or writes.
inline constexpr int kDirectWrites = kStreams;
inline constexpr int kSequences = kStreams + 1;
inline constexpr uint64_t kLineBytes = Channel::kAlignment;

// The most frames of a sequence that are unacknowledged. It bounds the peer's completion queue.
inline constexpr size_t kMaxFrames = 32;

// The low bits of how far each sequence has arrived whole, and each stream has been released.
struct Ack {
  std::array<uint32_t, kSequences> arrived;
  std::array<uint32_t, kStreams> released;
};

// Starts each record.
struct FramePrefix {
  uint32_t record_bytes;
  uint32_t frame_lines;  // The rest is set in a frame's first record.
  uint32_t gap_lines;    // What was left unused at the ring's end, just before this frame.
  Ack ack;
};
static_assert(sizeof(FramePrefix) <= Channel::kPrefixBytes);

// An ack that travels alone.
struct AckMessage {
  Ack ack;
  uint32_t query;   // Not 0: answer this.
  uint32_t answer;  // Not 0: the query that this answers.
  uint32_t lane;
};
static_assert(sizeof(AckMessage) <= Lane::kMaxMessageBytes);

// A frame's immediate data is its sequence and the low bits of its position: four laps of the
// largest ring, which tells a new frame from a late copy of an old one.
inline constexpr int kPositionBits = Lane::kImmediateBits - 2;
static_assert((uint64_t{1} << kPositionBits) * kLineBytes >= uint64_t{4} * Geometry::kMaxRingBytes);

constexpr uint32_t Immediate(int sequence, uint64_t position) {
  return static_cast<uint32_t>(sequence) << kPositionBits |
         static_cast<uint32_t>(position & ((1U << kPositionBits) - 1));
}

// The position nearest to `near` that ends in these bits. It is negative if that lies before the
// start.
constexpr int64_t Widen(uint32_t low, int bits, uint64_t near) {
  const int shift = 32 - bits;
  const int32_t distance =
      static_cast<int32_t>((low - static_cast<uint32_t>(near)) << shift) >> shift;
  return static_cast<int64_t>(near) + distance;
}

}  // namespace weft::transport

#endif  // WEFT_TRANSPORT_CHANNEL_FRAME_FORMAT_H_
