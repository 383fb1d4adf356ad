#ifndef WEFT_TRANSPORT_CHANNEL_SEND_QUEUE_H_
#define WEFT_TRANSPORT_CHANNEL_SEND_QUEUE_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>

#include "base/queue.h"
#include "transport/channel/frame_format.h"
#include "transport/channel/lane.h"
#include "transport/channel/lane_set.h"

namespace weft::transport {

// One write: some records of a stream, or a direct write.
struct OutboundFrame {
  enum class State : uint8_t { kUnsent, kInLane, kSent };

  uint64_t begin = 0;
  uint64_t end = 0;
  std::span<const std::byte> source;
  const Regions* regions = nullptr;  // These two are null in a stream's frame.
  const RemoteBuffer* targets = nullptr;
  uint64_t offset = 0;
  State state = State::kUnsent;
  bool again = false;
  bool measured = false;
  int lane = LaneSet::kNone;  // None once sent: its lane is gone.
  int done_tick = 0;
  std::span<const std::byte> tail;  // Attached data that belongs after `source`.

  size_t bytes() const { return source.size() + tail.size(); }
};

// One sequence's frames, from when they are made until the peer has acknowledged them and the lane
// has let go of them. It says which to post, and which to post again. Belongs to one progress loop.
class SendQueue {
 public:
  // `frame` follows the last one, perhaps after a gap.
  OutboundFrame& Push(const OutboundFrame& frame) {
    end_ = frame.end;
    return frames_.Push(frame);
  }
  // The first frame that is to be posted, and then its number; or null.
  OutboundFrame* NextUnsent();
  uint64_t next_number() const { return frames_.first_number() + posted_; }
  // After NextUnsent gave null: whether a new frame could be posted.
  bool has_room() const { return posted_ < kMaxFrames; }
  OutboundFrame& Numbered(uint64_t number) { return frames_.Numbered(number); }

  // These take the peer's word, unless that is stale or impossible. They return whether it is news.
  bool OnArrived(uint32_t low_bits) { return Advance(acknowledged_, low_bits); }
  bool OnReleased(uint32_t low_bits) { return Advance(released_, low_bits); }
  // Drops the frames that are over. Returns whether others waited for that.
  bool Retire();

  // `lane` has answered a query made at `query_tick`. Marks up to `most` frames that it has lost as
  // unsent, and returns how many.
  size_t Resend(int lane, int query_tick, size_t most);
  // The lanes have been closed.
  void ForgetLanes();

  bool empty() const { return frames_.empty(); }
  uint64_t end() const { return end_; }
  uint64_t acknowledged() const { return acknowledged_; }
  uint64_t finished() const { return finished_; }
  // A stream's slots before this position may be written again.
  uint64_t reusable() const { return std::min(released_, finished_); }
  bool all_posted() const { return posted_ == frames_.size(); }
  bool HasFrameOn(int lane) const;
  // Whether the oldest frame had left by then.
  bool OldestSentBy(int tick) const;

 private:
  bool Advance(uint64_t& position, uint32_t low_bits) const;
  size_t open_frames() const { return std::min(frames_.size(), kMaxFrames); }

  base::Queue<OutboundFrame> frames_;
  size_t posted_ = 0;  // None of the first this many is unsent.
  uint64_t end_ = 0;
  uint64_t acknowledged_ = 0;
  uint64_t finished_ = 0;
  uint64_t released_ = 0;
};

inline OutboundFrame* SendQueue::NextUnsent() {
  for (; posted_ < open_frames(); ++posted_) {
    OutboundFrame& frame = frames_[posted_];
    if (frame.state == OutboundFrame::State::kUnsent && frame.end > acknowledged_) return &frame;
  }
  return nullptr;
}

}  // namespace weft::transport

#endif  // WEFT_TRANSPORT_CHANNEL_SEND_QUEUE_H_
