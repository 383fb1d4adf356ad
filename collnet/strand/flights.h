#ifndef WEFT_COLLNET_STRAND_FLIGHTS_H_
#define WEFT_COLLNET_STRAND_FLIGHTS_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "base/clock.h"
#include "base/queue.h"
#include "collnet/kernels/reduce.h"
#include "collnet/plan/plan.h"
#include "collnet/wire/piece.h"

namespace weft::collnet {

// A chunk that has been issued and not retired.
struct Flight {
  Chunk chunk;
  PieceHeader header;
  uint64_t sequence = 0;  // Its collective's.
  Cursor after;
  size_t range = 0;  // In the backlog.
  Stores stores = Stores::kCached;
  Nanos issued_at = 0;        // Or 0, if it says nothing of the links.
  uint32_t result_bytes = 0;  // On the wire, once that is known.
  int waits = 0;              // Stages and loans that it still needs.

  bool int8() const { return header.codec == Codec::kInt8; }
};

// What a strand's stages pass to each other.
struct Flights {
  // One of the things that it waits for has happened.
  void Serve(Flight& flight) {
    --flight.waits;
    ++moves;
  }
  uint64_t issued() const { return chunks.next_number(); }

  base::Queue<Flight> chunks;   // Numbered as in PieceHeader::chunk.
  base::Queue<uint64_t> owned;  // Those that this rank has still to reduce.
  uint64_t moves = 0;           // Grows with any progress.
};

// What a chunk counts for in the window and in a stage's turn. Even an empty one is work.
inline constexpr size_t kLeastChunkCost = 1 << 10;
inline size_t Cost(const Chunk& chunk) { return std::max<size_t>(chunk.bytes, kLeastChunkCost); }

}  // namespace weft::collnet

#endif  // WEFT_COLLNET_STRAND_FLIGHTS_H_
