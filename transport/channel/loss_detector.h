#ifndef WEFT_TRANSPORT_CHANNEL_LOSS_DETECTOR_H_
#define WEFT_TRANSPORT_CHANNEL_LOSS_DETECTOR_H_

#include <algorithm>
#include <array>
#include <span>

#include "transport/channel/lane_set.h"
#include "transport/channel/send_queue.h"

namespace weft::transport {

// Lanes lose writes without a word, and this decides when to ask them. It counts how long a fabric
// channel has gone without news, and finds the lanes that hold frames back. Belongs to one progress
// loop.
class LossDetector {
 public:
  // Both must outlive it.
  LossDetector(LaneSet& lanes, std::span<const SendQueue> queues)
      : lanes_(lanes), queues_(queues) {}

  // The peer has sent anything at all; or an ack that was news.
  void Heard() { silent_ticks_ = 0; }
  void Progressed() { stuck_ticks_ = 0; }
  // `awaits_peer`: something is unacknowledged, or there is no credit.
  void Tick(bool awaits_peer);
  // Makes the queries that are due.
  void Query();

  int ticks() const { return ticks_; }
  // For how long something was unacknowledged and nothing was heard.
  int silent_ticks() const { return std::max(silent_ticks_, StrandedTicks()); }
  // For how long some sequence has had frames out, and none of them has arrived.
  int undelivered_ticks() const { return std::ranges::max(undelivered_ticks_); }
  // Whether a lane has kept frames for too long while others answer.
  bool wedged() const;

 private:
  bool HasFrameOn(int lane) const;
  int StrandedTicks() const;

  LaneSet& lanes_;
  const std::span<const SendQueue> queues_;
  int ticks_ = 0;
  int stuck_ticks_ = 0;
  int silent_ticks_ = 0;
  std::array<uint64_t, kSequences> acknowledged_{};  // At the last tick.
  std::array<int, kSequences> undelivered_ticks_{};
};

}  // namespace weft::transport

#endif  // WEFT_TRANSPORT_CHANNEL_LOSS_DETECTOR_H_
