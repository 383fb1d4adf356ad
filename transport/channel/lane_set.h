#ifndef WEFT_TRANSPORT_CHANNEL_LANE_SET_H_
#define WEFT_TRANSPORT_CHANNEL_LANE_SET_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <vector>

#include "base/clock.h"
#include "transport/channel/lane.h"

namespace weft::transport {

// Which of a channel's lanes work, and which one a frame should take. Reported speeds are often
// wrong, so nothing here uses them.
//
// A lane's *credit* is a part of what it has delivered lately, so a faster lane carries more. Among
// lanes with credit, a frame takes the one that should deliver it first, so a slow lane is used
// only while the others' queues are long, and holds up no tail.
//
// A lane is *up* once it has answered, and down again if it leaves a query unanswered while others
// are heard from. A frozen peer silences all lanes alike, which says nothing about any of them.
class LaneSet {
 public:
  static constexpr int kNone = -1;

  struct State : Route {
    bool up = false;
    uint32_t query = 0;  // The latest.
    int query_tick = 0;
    bool awaits_answer = false;
    bool owes_probe = false;
    bool owes_query = false;
    uint32_t owed_answer = 0;
    int behind = 0;  // Ticks in which it owed an answer and other lanes were heard.
    size_t queued = 0;

    Nanos asked_at = 0;
    Nanos round_trip = 0;
    // Its speed is `busy_bytes` in `busy`. All lanes start alike.
    Nanos busy_since = 0;
    double busy = 100 * kMicrosecond;
    double busy_bytes = 16 << 10;
    double delivered = 0;  // Halves with each tick that has traffic.

    // Unlike !up, not for a lane that is still connecting.
    bool down() const { return behind >= 4; }
  };

  // The clock is read only if there are several lanes.
  explicit LaneSet(std::function<Nanos()> clock) : clock_(std::move(clock)) {}

  void Reset(const std::vector<Route>& routes);
  int size() const { return static_cast<int>(lanes_.size()); }
  State& operator[](int index) { return lanes_[index]; }
  const State& operator[](int index) const { return lanes_[index]; }

  // For a frame whose delivery will be confirmed. kNone means wait for a confirmation.
  int Pick(size_t bytes) const;
  void Posted(int index, size_t bytes);
  void Delivered(int index, size_t bytes);
  // For anything small. kNone if no lane is up.
  int Quickest() const;

  void Ask(int index, int tick);
  void Answered(int index, uint32_t query);
  void Tick();

 private:
  static double Delay(const State& lane, size_t bytes) {
    return static_cast<double>(lane.queued + bytes) * lane.busy / lane.busy_bytes;
  }

  const std::function<Nanos()> clock_;
  std::vector<State> lanes_;
  bool heard_ = false;  // These two are since the last tick.
  bool delivered_ = false;
};

}  // namespace weft::transport

#endif  // WEFT_TRANSPORT_CHANNEL_LANE_SET_H_
