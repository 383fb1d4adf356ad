// The sizes of a group's rings. They depend on the number of ranks, never on a message.
#ifndef WEFT_COLLNET_PLAN_RING_SIZES_H_
#define WEFT_COLLNET_PLAN_RING_SIZES_H_

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>

#include "transport/channel/channel.h"

namespace weft::collnet {

// The two streams of every channel. A result never waits for a contribution's credit.
inline constexpr int kContributions = 0;
inline constexpr int kResults = 1;

struct RingSizes {
  static constexpr RingSizes For(int ranks) {
    // Chunks stay at 8 KiB for as long as all the rings between ranks fit in 64 MiB.
    const uint32_t least = std::min(32 << 10, (16 << 20) / ranks);
    return {std::bit_floor(std::clamp<uint32_t>((4 << 20) / ranks, least, 1 << 20))};
  }

  // Those of each bulk strand. A reducer does not know how many there are, so its rings stay.
  RingSizes OfStrand(int ranks, int strands) const {
    constexpr size_t kShared = 48 << 20;
    constexpr uint32_t kLeast = 256 << 10;  // Smaller chunks would cost more CPU than they save.
    RingSizes sizes = *this;
    while (sizes.ring_bytes > kLeast && sizes.bytes_per_peer() * (ranks - 1) * strands > kShared)
      sizes.ring_bytes /= 2;
    return sizes;
  }

  // Those between fewer `members` of a group of `ranks`: its hosts, or the ranks of one.
  RingSizes Among(int members, int ranks) const {
    return {ring_bytes * (For(members).ring_bytes / For(ranks).ring_bytes)};
  }

  uint32_t max_chunk() const { return ring_bytes / 4; }
  transport::Geometry BetweenRanks() const {
    return {{ring_bytes, ring_bytes}, {ring_bytes, ring_bytes}};
  }

  // For sends and receives: data, then notes. Few pairs are busy at once, so they may be larger.
  transport::Geometry OfPairs(int ranks) const {
    const uint32_t share = std::bit_floor(std::min<uint32_t>((16 << 20) / ranks, 2 << 20));
    const uint32_t data = std::clamp(share, ring_bytes, 4 * ring_bytes);
    const uint32_t notes = std::max(kUnused, data / 4);
    return {{data, notes}, {data, notes}};
  }

  size_t bytes_per_peer() const { return 2 * BetweenRanks().send_bytes(); }

  // A rank keeps a reducer's results until all ranks have them, which is at most one reducer_window
  // later. The result ring holds that, a quarter whose release is untold, a wrap and a new result.
  transport::Geometry ToReducer() const {
    return {{reducer_ring_bytes, kUnused}, {kUnused, 2 * reducer_ring_bytes}};
  }
  size_t reducer_window() const { return size_t{reducer_ring_bytes} / 8 * 7; }
  // What a shard takes on the reducer for each rank, and on each rank.
  size_t bytes_per_reducer_link() const {
    return ToReducer().send_bytes() + ToReducer().receive_bytes();
  }
  size_t bytes_per_shard(int ranks) const { return bytes_per_reducer_link() * ranks; }

  static constexpr uint32_t kUnused = 4096;
  uint32_t ring_bytes = 0;
  uint32_t reducer_ring_bytes = ring_bytes;
};

}  // namespace weft::collnet

#endif  // WEFT_COLLNET_PLAN_RING_SIZES_H_
