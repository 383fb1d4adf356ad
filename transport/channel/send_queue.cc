#include "transport/channel/send_queue.h"

#include <utility>

#include "base/bytes.h"

namespace weft::transport {

using State = OutboundFrame::State;

bool SendQueue::Advance(uint64_t& position, uint32_t low_bits) const {
  const int64_t value = Widen(low_bits, 32, position);
  if (std::cmp_less_equal(value, position) || std::cmp_greater(value, end_)) return false;
  position = value;
  return true;
}

bool SendQueue::Retire() {
  const bool was_full = !has_room();
  while (!frames_.empty() && frames_.front().state != State::kInLane &&
         frames_.front().end <= acknowledged_) {
    finished_ = frames_.front().end;
    frames_.Pop();
    if (posted_ > 0) --posted_;
  }
  return was_full && has_room();
}

// An ack cannot say what came after a gap, so nothing is sent again unless the gap is this lane's.
size_t SendQueue::Resend(int lane, int query_tick, size_t most) {
  const auto lost = [&](const OutboundFrame& frame) {
    return frame.state == State::kSent &&
           (frame.lane == LaneSet::kNone ||
            (frame.lane == lane && frame.done_tick + 2 <= query_tick));
  };
  size_t count = 0;
  for (size_t i = 0; i < open_frames() && count < most; ++i) {
    OutboundFrame& frame = frames_[i];
    if (frame.end <= acknowledged_) continue;
    if (!lost(frame)) {
      if (count == 0) break;
      continue;
    }
    ++count;
    frame.state = State::kUnsent;
    frame.again = true;
    // If the first copy arrives after all, its data may go while this one is in the lane.
    base::CopyBytes(const_cast<std::byte*>(frame.source.data()) + frame.source.size(), frame.tail);
    frame.source = {frame.source.data(), frame.bytes()};
    frame.tail = {};
    posted_ = std::min(posted_, i);
  }
  return count;
}

void SendQueue::ForgetLanes() {
  for (size_t i = 0; i < frames_.size(); ++i) {
    OutboundFrame& frame = frames_[i];
    if (frame.state != State::kUnsent) frame.state = State::kSent;
    frame.lane = LaneSet::kNone;
  }
}

bool SendQueue::HasFrameOn(int lane) const {
  for (size_t i = 0; i < open_frames(); ++i) {
    if (frames_[i].lane == lane && frames_[i].state != State::kUnsent) return true;
  }
  return false;
}

bool SendQueue::OldestSentBy(int tick) const {
  return !frames_.empty() && frames_.front().state == State::kSent &&
         frames_.front().done_tick <= tick;
}

}  // namespace weft::transport
