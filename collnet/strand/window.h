#ifndef WEFT_COLLNET_STRAND_WINDOW_H_
#define WEFT_COLLNET_STRAND_WINDOW_H_

#include <algorithm>
#include <cstdint>

#include "base/clock.h"

namespace weft::collnet {

// How many bytes of chunks a rank keeps in flight. Too few leave the link idle. Too many let some
// flows run far ahead of the one that the oldest chunk waits for, and the stragglers then finish
// alone. So the window follows the link: it holds a fixed time's worth of what is being delivered.
class Window {
 public:
  // `round` is the least that keeps every owner busy: one goes out while another comes back.
  bool HasRoom(uint64_t round) const { return opened_ - closed_ < std::max(limit_, 2 * round); }
  void Open(uint64_t bytes) { opened_ += bytes; }
  void Close(uint64_t bytes) { closed_ += bytes; }

  // Only a full window says anything about the link. Call Full when it holds a chunk back, and
  // Starved when there is no chunk to hold back.
  void Full(Nanos now);
  void Starved() { timing_ = false; }

  uint64_t limit() const { return limit_; }

 private:
  uint64_t limit_ = 512 << 10;
  uint64_t opened_ = 0;
  uint64_t closed_ = 0;
  // A sample is the time that one full window takes to drain.
  bool timing_ = false;
  Nanos sample_start_ = 0;
  uint64_t sample_from_ = 0;
  uint64_t sample_to_ = 0;
  Nanos quickest_ = kSecond;
};

}  // namespace weft::collnet

#endif  // WEFT_COLLNET_STRAND_WINDOW_H_
