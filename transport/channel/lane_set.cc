#include "transport/channel/lane_set.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "transport/loop/task.h"

namespace weft::transport {
namespace {

// With `delivered` halving each tick, this is about 30 ms of the lane's traffic.
constexpr double kCreditShare = 0.25;
// How much busy time a lane's speed is measured over.
constexpr double kMemory = 200 * kMillisecond;

}  // namespace

void LaneSet::Reset(const std::vector<Route>& routes) {
  lanes_.clear();
  for (const Route& route : routes) lanes_.push_back({route});
}

int LaneSet::Pick(size_t bytes) const {
  int chosen = kNone;
  double chosen_delay = std::numeric_limits<double>::infinity();
  double least_delay = chosen_delay;
  for (int index = 0; index < size(); ++index) {
    const State& lane = lanes_[index];
    if (!lane.up) continue;
    const double delay = Delay(lane, bytes);
    least_delay = std::min(least_delay, delay);
    const bool credit = lane.queued == 0 ||
                        static_cast<double>(lane.queued + bytes) <= kCreditShare * lane.delivered;
    if (credit && delay < chosen_delay) {
      chosen = index;
      chosen_delay = delay;
    }
  }
  // A much better lane is worth waiting for.
  return chosen_delay <= 2 * least_delay ? chosen : kNone;
}

int LaneSet::Quickest() const {
  int chosen = kNone;
  double least = std::numeric_limits<double>::infinity();
  for (int index = 0; index < size(); ++index) {
    const State& lane = lanes_[index];
    const double delay = static_cast<double>(lane.round_trip) / 2 + Delay(lane, 1024);
    if (lane.up && delay < least) {
      chosen = index;
      least = delay;
    }
  }
  return chosen;
}

void LaneSet::Posted(int index, size_t bytes) {
  State& lane = lanes_[index];
  if (lane.queued == 0) lane.busy_since = clock_();
  lane.queued += bytes;
}

void LaneSet::Delivered(int index, size_t bytes) {
  State& lane = lanes_[index];
  const Nanos now = clock_();
  lane.busy += static_cast<double>(std::min(now - std::exchange(lane.busy_since, now), kTick));
  lane.busy_bytes += static_cast<double>(bytes);
  if (lane.busy > kMemory) {
    lane.busy /= 2;
    lane.busy_bytes /= 2;
  }
  lane.queued -= bytes;
  lane.delivered += static_cast<double>(bytes);
  delivered_ = true;
}

void LaneSet::Ask(int index, int tick) {
  State& lane = lanes_[index];
  if (lane.lane == nullptr) return;
  lane.query = std::max(lane.query + 1, 1U);
  lane.query_tick = tick;
  lane.owes_query = lane.awaits_answer = true;
  lane.asked_at = lane.queued == 0 ? clock_() : 0;
}

void LaneSet::Answered(int index, uint32_t query) {
  State& lane = lanes_[index];
  // The first answer includes the time to connect.
  if (query == lane.query && lane.asked_at != 0 && lane.up) {
    const Nanos took = clock_() - lane.asked_at;
    // Scheduling only ever adds to a round trip, so the estimate falls at once and rises slowly.
    lane.round_trip = lane.round_trip == 0 ? took : std::min(took, lane.round_trip * 9 / 8);
  }
  lane.up = heard_ = true;
  lane.awaits_answer = false;
  lane.behind = 0;
}

void LaneSet::Tick() {
  const bool heard = std::exchange(heard_, false);
  const bool delivered = std::exchange(delivered_, false);
  for (State& lane : lanes_) {
    if (heard && lane.awaits_answer) ++lane.behind;
    if (lane.down()) lane.up = false;
    if (!delivered) continue;
    // A lane that is passed over for one bad measurement gets another try within seconds.
    if (lane.delivered < 1024 && lane.queued == 0) lane.busy *= 0.9;
    lane.delivered /= 2;
  }
}

}  // namespace weft::transport
