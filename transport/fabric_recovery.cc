// How a FabricChannel finds out what was lost, and sends it again.
#include <algorithm>
#include <bit>

#include "transport/fabric_channel.h"
#include "transport/os/bytes.h"
#include "transport/task.h"

namespace weft::transport {
namespace {

constexpr int kTicksBeforeQuery = 2;
constexpr int kMaxTicksBetweenQueries = 8;
// Idle lanes are asked too: to find one that has died or come back, and to keep firewalls from
// forgetting them.
constexpr int kKeepAliveTicks = Ticks(2 * kSecond);
constexpr int kStrandedTicks = Ticks(kSecond);

}  // namespace

void FabricChannel::Start() {
  started_ = true;
  started_tick_ = ticks_;
  QueryAll();
  Flush();
}

void FabricChannel::Unbind() {
  for (int index = 0; index < lanes_.size(); ++index) {
    if (lanes_[index].lane != nullptr) lanes_[index].lane->SetListener(nullptr);
  }
  lanes_.Reset({});
  started_ = false;
  for (int index = 0; index < kFlows; ++index) {
    Flow& flow = flows_[index];
    for (size_t i = 0; i < flow.frames.size(); ++i) {
      Frame& frame = flow.frames[i];
      if (frame.state != Frame::State::kUnsent) frame.state = Frame::State::kSent;
      frame.lane = LaneSet::kNone;
    }
    Retire(index);
  }
}

void FabricChannel::QueryAll() {
  for (int index = 0; index < lanes_.size(); ++index) lanes_.Ask(index, ticks_);
  dirty_ = owes_lane_messages_ = true;
}

// The receipt cannot say what came after a gap, so nothing is sent again unless the gap is this
// lane's. A needless copy of a stream's frame is harmless, since only this end writes its slot. One
// of a direct write could land after the receiver has used the buffer again.
void FabricChannel::Resend(int index, int lane) {
  Flow& flow = flows_[index];
  const auto lost = [&](const Frame& frame) {
    return frame.state == Frame::State::kSent &&
           (frame.lane == LaneSet::kNone ||
            (frame.lane == lane && frame.done_tick + 2 <= lanes_[lane].query_tick));
  };
  bool first = true;
  for (size_t i = 0; i < std::min(flow.frames.size(), kMaxFrames); ++i) {
    Frame& frame = flow.frames[i];
    if (frame.end <= flow.acknowledged) continue;
    if (!lost(frame)) {
      if (first) return;
      continue;
    }
    first = false;
    frame.state = Frame::State::kUnsent;
    frame.again = true;
    // If the first copy arrives after all, its data may go while this one is in the lane.
    os::CopyBytes(const_cast<std::byte*>(frame.source.data()) + frame.source.size(), frame.tail);
    frame.source = {frame.source.data(), frame.bytes()};
    frame.tail = {};
    flow.posted = std::min(flow.posted, i);
    ++traffic_.retries;
    if (index == kDirect) {
      recovering_ = true;
      return;
    }
  }
}

bool FabricChannel::AwaitsPeer() const {
  return !connected_ || std::ranges::any_of(out_, &Outbound::stalled) ||
         std::ranges::any_of(flows_, [](const Flow& flow) { return !flow.frames.empty(); });
}

bool FabricChannel::Holds(int lane) const {
  return std::ranges::any_of(flows_, [&](const Flow& flow) {
    for (size_t i = 0; i < std::min(flow.frames.size(), kMaxFrames); ++i) {
      if (flow.frames[i].lane == lane && flow.frames[i].state != Frame::State::kUnsent) return true;
    }
    return false;
  });
}

int FabricChannel::StrandedTicks() const {
  int most = 0;
  for (int index = 0; index < lanes_.size(); ++index) {
    if (lanes_[index].behind > most && Holds(index)) most = lanes_[index].behind;
  }
  return most;
}

bool FabricChannel::wedged() const { return !stopped_ && StrandedTicks() >= kStrandedTicks; }

void FabricChannel::Tick() {
  if (stopped_ || !(started_ || connected_)) return;
  ++ticks_;
  lanes_.Tick();
  const bool awaits = AwaitsPeer();
  silent_ticks_ = awaits ? silent_ticks_ + 1 : 0;
  stuck_ticks_ = awaits ? stuck_ticks_ + 1 : 0;
  if (!started_) return;
  const bool stuck = stuck_ticks_ >= kTicksBeforeQuery &&
                     (std::has_single_bit(static_cast<unsigned>(stuck_ticks_)) ||
                      stuck_ticks_ % kMaxTicksBetweenQueries == 0);
  // While one lane is in doubt, the others' answers show whether the peer is to blame.
  bool doubt = false;
  bool lost = false;
  for (int index = 0; index < lanes_.size(); ++index) {
    doubt |= lanes_[index].awaits_answer && (lanes_[index].up || Holds(index));
  }
  for (const Flow& flow : flows_) {
    // Traffic in other flows must not hide a loss in this one.
    lost |= !flow.frames.empty() && flow.frames.front().state == Frame::State::kSent &&
            flow.frames.front().done_tick + 2 * kTicksBeforeQuery <= ticks_;
  }
  for (int index = 0; index < lanes_.size(); ++index) {
    const LaneSet::State& lane = lanes_[index];
    if (stuck || ((doubt || lost) && !lane.awaits_answer) ||
        ticks_ - lane.query_tick >= kKeepAliveTicks) {
      lanes_.Ask(index, ticks_);
      owes_lane_messages_ = true;
    }
  }
  // Acknowledge the tail of a burst, so that an idle sender has no cause to ask.
  owes_credit_ |= std::ranges::any_of(arrivals_, &Arrivals::untold_frames);
  dirty_ = true;
  Flush();
}

bool FabricChannel::Drain() {
  bool drained = true;
  bool all_posted = true;
  for (int i = 0; i < kFlows; ++i) {
    const Flow& flow = flows_[i];
    const uint64_t end = i == kDirect ? flow.framed : out_[i].committed / kLine;
    drained &= flow.acknowledged == end;
    all_posted &= flow.framed == end && flow.posted == flow.frames.size();
  }
  if (stopped_ || drained) return true;
  if (all_posted && started_ && !std::exchange(draining_, true)) {
    QueryAll();
    Flush();
  }
  return false;
}

}  // namespace weft::transport
