#ifndef WEFT_TRANSPORT_CHANNEL_ARRIVALS_H_
#define WEFT_TRANSPORT_CHANNEL_ARRIVALS_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "transport/channel/frame_format.h"

namespace weft::transport {

// Puts the frames of one inbound sequence back in order, and counts those that the peer has not
// had an ack for. Belongs to one progress loop.
class Arrivals {
 public:
  // All before this position has arrived.
  uint64_t position() const { return position_; }
  // `begin` is not before position(). A second copy changes nothing. False if the peer has sent
  // more frames than it may.
  bool Add(uint64_t begin, uint64_t end) {
    if (FindEarly(begin) != early_.end()) return true;
    if (begin != position_) {
      if (early_.size() >= kMaxFrames) return false;
      early_.push_back({begin, end});
      return true;
    }
    position_ = end;
    ++unacknowledged_;
    for (auto next = FindEarly(end); next != early_.end(); next = FindEarly(position_)) {
      position_ = next->end;
      ++unacknowledged_;
      early_.erase(next);
    }
    return true;
  }

  size_t unacknowledged() const { return unacknowledged_; }
  void Acknowledge() { unacknowledged_ = 0; }

 private:
  struct Early {
    uint64_t begin = 0;
    uint64_t end = 0;
  };

  std::vector<Early>::iterator FindEarly(uint64_t begin) {
    return std::ranges::find(early_, begin, &Early::begin);
  }

  uint64_t position_ = 0;
  std::vector<Early> early_;  // Frames past a gap.
  size_t unacknowledged_ = 0;
};

}  // namespace weft::transport

#endif  // WEFT_TRANSPORT_CHANNEL_ARRIVALS_H_
