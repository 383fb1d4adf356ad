#include "transport/channel/loss_detector.h"

#include <bit>
#include <utility>

#include "transport/loop/task.h"

namespace weft::transport {
namespace {

constexpr int kTicksBeforeQuery = 2;
constexpr int kMaxTicksBetweenQueries = 8;
// Idle lanes are asked too: to find one that has died or come back, and to keep firewalls from
// forgetting them.
constexpr int kKeepAliveTicks = Ticks(2 * kSecond);
constexpr int kStrandedTicks = Ticks(kSecond);

}  // namespace

void LossDetector::Tick(bool awaits_peer) {
  ++ticks_;
  lanes_.Tick();
  silent_ticks_ = awaits_peer ? silent_ticks_ + 1 : 0;
  stuck_ticks_ = awaits_peer ? stuck_ticks_ + 1 : 0;
  for (size_t i = 0; i < queues_.size(); ++i) {
    const uint64_t now = queues_[i].acknowledged();
    const bool stuck = std::exchange(acknowledged_[i], now) == now && now < queues_[i].end();
    undelivered_ticks_[i] = stuck ? undelivered_ticks_[i] + 1 : 0;
  }
}

void LossDetector::Query() {
  const bool stuck = stuck_ticks_ >= kTicksBeforeQuery &&
                     (std::has_single_bit(static_cast<unsigned>(stuck_ticks_)) ||
                      stuck_ticks_ % kMaxTicksBetweenQueries == 0);
  // Traffic in other sequences must not hide a loss in one.
  bool doubt = std::ranges::any_of(queues_, [&](const SendQueue& queue) {
    return queue.OldestSentBy(ticks_ - 2 * kTicksBeforeQuery);
  });
  // While one lane is in doubt, the others' answers show whether the peer is to blame.
  for (int index = 0; index < lanes_.size(); ++index) {
    doubt |= lanes_[index].awaits_answer && (lanes_[index].up || HasFrameOn(index));
  }
  for (int index = 0; index < lanes_.size(); ++index) {
    const LaneSet::State& lane = lanes_[index];
    if (stuck || (doubt && !lane.awaits_answer) || ticks_ - lane.query_tick >= kKeepAliveTicks) {
      lanes_.Ask(index, ticks_);
    }
  }
}

bool LossDetector::wedged() const { return StrandedTicks() >= kStrandedTicks; }

bool LossDetector::HasFrameOn(int lane) const {
  return std::ranges::any_of(queues_,
                             [&](const SendQueue& queue) { return queue.HasFrameOn(lane); });
}

int LossDetector::StrandedTicks() const {
  int most = 0;
  for (int index = 0; index < lanes_.size(); ++index) {
    if (lanes_[index].behind > most && HasFrameOn(index)) most = lanes_[index].behind;
  }
  return most;
}

}  // namespace weft::transport
