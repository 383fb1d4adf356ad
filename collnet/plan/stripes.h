#ifndef WEFT_COLLNET_PLAN_STRIPES_H_
#define WEFT_COLLNET_PLAN_STRIPES_H_

#include <algorithm>
#include <bit>
#include <cstdint>

namespace weft::collnet {

// Less stays with a session's own strand, which has no reducers.
inline constexpr uint64_t kLeastStripedBytes = 16 << 10;
// The same in a group of two levels, counting all slices.
inline constexpr uint64_t kLeastCombinedBytes = 8 << 10;

// How a group's collectives are dealt out to its bulk strands. Every rank computes the same, from
// the sizes of the calls alone. A *stripe* is the same part of every slice, and is a collective of
// its own.
class Stripes {
 public:
  struct Stripe {
    int strand = 0;
    uint32_t bytes = 0;
  };

  explicit Stripes(int strands) : strands_(strands) {}

  // The stripe at `offset` in a collective of `bytes`. Call it once for each, in order.
  Stripe Next(uint64_t bytes, uint64_t offset) {
    // Waking another thread would take a caller longer than this much data does.
    if (bytes < kLeastSpreadBytes) return {0, static_cast<uint32_t>(bytes)};
    const uint64_t whole =
        std::clamp(std::bit_floor(bytes / strands_), kLeastStripe, kLargestStripe);
    return {static_cast<int>(dealt_++ % strands_),
            static_cast<uint32_t>(std::min(whole, bytes - offset))};
  }

  // The same in a group of two levels, where a stripe waits until it has been fed in all `slices`.
  Stripe NextCombined(uint64_t bytes, uint64_t offset, int slices) {
    const uint64_t all = std::clamp(bytes * slices / strands_, kLeastSpreadBytes, kLargestCombined);
    const uint64_t whole = std::bit_floor(std::max(kLeastCombinedSlice, all / slices));
    return {static_cast<int>(dealt_++ % strands_),
            static_cast<uint32_t>(std::min(whole, bytes - offset))};
  }

 private:
  static constexpr uint64_t kLeastCombinedSlice = 2 << 10;
  static constexpr uint64_t kLargestCombined = 512 << 10;
  static constexpr uint64_t kLeastSpreadBytes = 64 << 10;
  static constexpr uint64_t kLeastStripe = 256 << 10;
  // A FIFO has 4 MiB under way, which should reach several strands.
  static constexpr uint64_t kLargestStripe = 1 << 20;

  const int strands_;
  uint64_t dealt_ = 0;
};

}  // namespace weft::collnet

#endif  // WEFT_COLLNET_PLAN_STRIPES_H_
