// The step FIFO: memory that a *producer*, which cannot call the network, shares with a *proxy*,
// which can. The producer is a CUDA kernel, or an application whose data plane is in the sidecar.
//
// A collective is a series of *steps*, numbered over the FIFO's life. Step s uses slot s % kSlots
// of a send ring and of a receive ring:
//
//   producer  waits for send_head, writes the data and a Step, advances send_tail
//   proxy     waits for send_tail and receive_head, posts the step, and when that is done
//             advances send_head and receive_tail
//   producer  waits for receive_tail, reads the result, advances receive_head
//
// Each slot has its own heads and tails, so a kernel's blocks need not take turns. One that has
// passed step s holds s + 1.
//
// *Simple* data is plain, and ordered by the tails. *LL* data is a series of 8-byte lines, each
// with 4 bytes of data and the step's flag, so neither side needs a fence. Each protocol has rings
// of its own: plain data could look like a flag.
//
// Compiled by nvcc too, so nothing here uses abseil.
#ifndef WEFT_COLLNET_FIFO_LAYOUT_H_
#define WEFT_COLLNET_FIFO_LAYOUT_H_

#include <array>
#include <cstddef>
#include <cstdint>

#include "base/shape.h"
#include "base/signature.h"

namespace weft::fifo {

// Two sides can share a FIFO if their ranges of versions overlap.
inline constexpr uint32_t kOldestVersion = 1;
inline constexpr uint32_t kVersion = 1;
inline constexpr int kSlots = 8;

enum class Protocol : uint8_t { kSimple, kLL };

// A place in memory that both sides have mapped: a buffer's id above an offset. 0 means none.
using Loan = uint64_t;
inline constexpr int kLoanOffsetBits = 40;

// What a step is. It always travels as LL lines.
struct Step {
  Kind kind = Kind::kBarrier;
  DataType type = DataType::kUint8;
  ReduceOp op = ReduceOp::kSum;
  Protocol protocol = Protocol::kSimple;
  int16_t root = kNoRoot;
  uint8_t by_ipc = 0;
  uint8_t last = 0;  // Of its collective.
  uint64_t count = 0;
  // The next part of the collective: of each slice, if it has them. May be 0.
  uint64_t bytes = 0;
  // Where that part is, if not in the ring.
  Loan in = 0;
  Loan out = 0;
};
inline constexpr int kStepLines = sizeof(Step) / 4;

struct Slot {
  // The producer writes these,
  alignas(128) std::array<uint64_t, kStepLines> step;
  uint64_t send_tail;
  uint64_t receive_head;
  // and the proxy these.
  alignas(128) uint64_t send_head;
  uint64_t receive_tail;
};

struct Header {
  // Once set, no further step will finish. `code` is then the proxy's absl::StatusCode, or 0 if the
  // producer's own process set it.
  alignas(128) uint64_t stopped;
  uint64_t code;
  uint64_t beat;  // The proxy's ticks.
  // Collectives that the producer has been asked for, whether or not it has reached them.
  alignas(128) uint64_t calls;
  uint64_t gave_up;  // A kernel has ended unfinished.
  // Whoever clears one of these rings that side's bell.
  alignas(128) uint64_t proxy_asleep;
  alignas(128) uint64_t producer_asleep;
  std::array<Slot, kSlots> slots;
  std::array<char, 4096> message;
};

// A FIFO's size, and where its parts are. Each side keeps its own copy.
struct Layout {
  static constexpr size_t kHeaderBytes = 8192;

  uint32_t slot_bytes = 0;
  // Flags repeat after this many steps: a power of two, from 4 * kSlots to 2^31.
  uint32_t flag_period = uint32_t{1} << 31;

  constexpr size_t total_bytes() const { return kHeaderBytes + size_t{4} * kSlots * slot_bytes; }
  constexpr size_t capacity(Protocol protocol) const {
    return protocol == Protocol::kLL ? slot_bytes / 2 : slot_bytes;
  }
  constexpr size_t SendOffset(Protocol protocol, uint64_t step) const {
    return kHeaderBytes + (static_cast<size_t>(protocol) * 2 * kSlots + step % kSlots) * slot_bytes;
  }
  constexpr size_t ReceiveOffset(Protocol protocol, uint64_t step) const {
    return SendOffset(protocol, step) + size_t{kSlots} * slot_bytes;
  }

  // Never 0, which is what fresh and scrubbed lines hold.
  constexpr uint32_t Flag(uint64_t step) const {
    return static_cast<uint32_t>(step & (flag_period - 1)) | uint32_t{1} << 31;
  }
  // A short step leaves older lines in its slot. The proxy zeroes each LL slot twice a period, so
  // that none lasts until its flag comes round again.
  constexpr bool Scrubs(uint64_t step) const {
    return step >= kSlots && (step & (flag_period / 2 - 1)) < kSlots;
  }
};
static_assert(sizeof(Header) <= Layout::kHeaderBytes);

// Whether a head has made room for `step`.
constexpr bool HasRoom(uint64_t head, uint64_t step) {
  return step < kSlots || head == step - kSlots + 1;
}

constexpr uint64_t Line(uint32_t data, uint32_t flag) { return uint64_t{flag} << 32 | data; }
constexpr uint32_t FlagOf(uint64_t line) { return static_cast<uint32_t>(line >> 32); }

// In a slot, a step's slices start this many bytes of data apart.
constexpr uint64_t SliceStride(uint64_t bytes) { return (bytes + 15) / 16 * 16; }

}  // namespace weft::fifo

#endif  // WEFT_COLLNET_FIFO_LAYOUT_H_
