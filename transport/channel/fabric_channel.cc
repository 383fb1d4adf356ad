#include "transport/channel/fabric_channel.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace weft::transport {
namespace {

// Less says nothing of a lane's speed, so it takes the quickest lane unconfirmed.
constexpr size_t kMeasuredBytes = 4 << 10;
// A probe is in no sequence.
constexpr uint32_t kProbeImmediate = Immediate(kSequences, 0);
constexpr uint64_t kProbeToken = UINT64_MAX;

}  // namespace

FabricChannel::FabricChannel(const Geometry& geometry, std::byte* send_area,
                             std::byte* receive_area, std::function<Nanos()> clock)
    : Channel(metrics::LaneKind::kFabric, geometry, send_area, receive_area),
      lanes_(std::move(clock)),
      framers_{Framer({out_[0].ring, out_[0].size}, 0),
               Framer({out_[1].ring, out_[1].size}, out_[0].size)} {}

void FabricChannel::Bind(const std::vector<Route>& routes, const Regions& send_regions,
                         std::vector<RemoteBuffer> peer_areas) {
  lanes_.Reset(routes);
  send_regions_ = &send_regions;
  peer_areas_ = std::move(peer_areas);
  direct_.SetLaneCount(routes.size());
  for (const Route& route : routes) {
    if (route.lane == nullptr) continue;
    route.lane->SetListener(this);
    gathers_ = route.lane->gathers();
  }
}

void FabricChannel::Probe(uint64_t offset) {
  probe_offset_ = offset;
  for (int index = 0; index < lanes_.size(); ++index) lanes_[index].owes_probe = true;
}

void FabricChannel::Start() {
  started_ = true;
  started_tick_ = losses_.ticks();
  QueryAll();
  Flush();
}

void FabricChannel::Unbind() {
  for (int index = 0; index < lanes_.size(); ++index) {
    if (lanes_[index].lane != nullptr) lanes_[index].lane->SetListener(nullptr);
  }
  lanes_.Reset({});
  started_ = false;
  for (int sequence = 0; sequence < kSequences; ++sequence) {
    queues_[sequence].ForgetLanes();
    Retire(sequence);
  }
}

void FabricChannel::Attach(int stream, std::byte* to, std::span<const std::byte> data) {
  // Such a record is always the last of its frame.
  if (gathers_ && data.size() >= Framer::kFullFrameBytes) {
    framers_[stream].Attach(to, data);
  } else {
    Channel::Attach(stream, to, data);
  }
}

void FabricChannel::Publish() {
  dirty_ = blocked_ = false;
  if (stopped_) return;
  // Stream 1 first: it carries the results that let the peer go on.
  if (PostFrames(1) && PostFrames(0)) PostFrames(kDirectWrites);
  if (owes_credit_ || owes_lane_messages_) SendAcks();
  if (blocked_) ++traffic_.retries;
  dirty_ = blocked_;
}

bool FabricChannel::PostFrames(int sequence) {
  SendQueue& queue = queues_[sequence];
  while (true) {
    if (OutboundFrame* frame = queue.NextUnsent()) {
      if (!Post(sequence, *frame)) return false;
      continue;
    }
    if (!queue.has_room() || queue.end() == EndOf(sequence)) return true;
    OutboundFrame& frame = queue.Push(
        framers_[sequence].Cut(queue.end() * kLineBytes, out_[sequence].committed, MakeAck()));
    if (!Post(sequence, frame)) return false;
    MarkAcknowledged();
  }
}

// If no lane can be chosen, the confirmation or the answer that changes that sets `dirty_`.
bool FabricChannel::Post(int sequence, OutboundFrame& frame) {
  frame.measured = lanes_.size() > 1 && frame.bytes() >= kMeasuredBytes;
  frame.lane = frame.measured ? lanes_.Pick(frame.bytes()) : lanes_.Quickest();
  if (frame.lane == LaneSet::kNone) return false;
  const Route& route = lanes_[frame.lane];
  const bool direct = sequence == kDirectWrites;
  const Regions& regions = direct ? *frame.regions : *send_regions_;
  const RemoteBuffer base = (direct ? frame.targets : peer_areas_.data())[route.rail_there];
  // A second copy is confirmed, or it could land after the slot's next use.
  if (!route.lane->Write({.region = regions[route.rail].get(),
                          .source = frame.source,
                          .target = {base.address + frame.offset, base.key},
                          .immediate = Immediate(sequence, frame.begin),
                          .token = queues_[sequence].next_number() * kSequences + sequence,
                          .confirm = frame.again || frame.measured,
                          .tail = frame.tail})) {
    blocked_ = true;
    return false;
  }
  frame.state = OutboundFrame::State::kInLane;
  if (frame.measured) lanes_.Posted(frame.lane, frame.bytes());
  return true;
}

void FabricChannel::SendAcks() {
  if (std::exchange(owes_lane_messages_, false)) {
    for (int index = 0; index < lanes_.size(); ++index) {
      const LaneSet::State& lane = lanes_[index];
      if ((!lane.owes_query && lane.owed_answer == 0) || SendAck(index)) continue;
      // A lane that leads nowhere refuses for ever, and each try is a system call. So once another
      // works it is tried only at each tick.
      const bool awaited =
          lane.up || lane.owed_answer != 0 ||
          (lanes_.Quickest() == LaneSet::kNone && losses_.ticks() < started_tick_ + 2);
      owes_lane_messages_ |= awaited;
      blocked_ |= awaited;
    }
  }
  if (!owes_credit_) return;
  if (const int lane = lanes_.Quickest(); lane != LaneSet::kNone) blocked_ |= !SendAck(lane);
}

bool FabricChannel::SendProbe(const Route& route) {
  const RemoteBuffer area = peer_areas_[route.rail_there];
  return route.lane->Write(
      {.region = (*send_regions_)[route.rail].get(),
       .source = {out_[0].ring, std::min<size_t>(kProbeBytes, out_[0].size + out_[1].size)},
       .target = {area.address + probe_offset_, area.key},
       .immediate = kProbeImmediate,
       .token = kProbeToken});
}

bool FabricChannel::SendAck(int lane) {
  LaneSet::State& state = lanes_[lane];
  state.owes_probe = state.owes_probe && !SendProbe(state);
  if (state.owes_probe) return false;
  const AckMessage message{MakeAck(), state.owes_query ? state.query : 0, state.owed_answer,
                           static_cast<uint32_t>(lane)};
  if (!state.lane->Send(std::as_bytes(std::span(&message, 1)))) return false;
  if (state.up) MarkAcknowledged();
  state.owes_query = false;
  state.owed_answer = 0;
  return true;
}

Ack FabricChannel::MakeAck() const {
  Ack ack{};
  for (int i = 0; i < kSequences; ++i)
    ack.arrived[i] = static_cast<uint32_t>(arrivals_[i].position());
  for (int i = 0; i < kStreams; ++i)
    ack.released[i] = static_cast<uint32_t>(in_[i].released / kLineBytes);
  return ack;
}

void FabricChannel::MarkAcknowledged() {
  for (Inbound& in : in_) in.told = in.released;
  for (Arrivals& arrivals : arrivals_) arrivals.Acknowledge();
  owes_credit_ = false;
}

void FabricChannel::QueryAll() {
  for (int index = 0; index < lanes_.size(); ++index) lanes_.Ask(index, losses_.ticks());
  dirty_ = owes_lane_messages_ = true;
}

void FabricChannel::OnImmediate(uint32_t immediate) {
  if (immediate == kProbeImmediate) return;
  const uint32_t sequence = immediate >> kPositionBits;
  if (sequence >= kSequences) return Fail(absl::DataLossError("it sent a frame for no stream"));
  losses_.Heard();
  Arrivals& arrivals = arrivals_[sequence];
  const uint64_t before = arrivals.position();
  int64_t begin = Widen(immediate, kPositionBits, before);
  if (std::cmp_less(begin, before)) return;

  uint64_t end = begin + 1;
  if (sequence != kDirectWrites) {
    const Inbound& in = in_[sequence];
    const uint64_t slot = (begin * kLineBytes) & (in.size - 1);
    FramePrefix prefix;
    std::memcpy(&prefix, in.ring + slot, sizeof(prefix));
    end = begin + prefix.frame_lines;
    if (prefix.frame_lines == 0 || prefix.frame_lines * kLineBytes > in.size - slot ||
        end * kLineBytes > in.released + in.size) {
      return Fail(absl::DataLossError("it wrote beyond its credit"));
    }
    if (prefix.gap_lines != 0) {
      if (slot != 0 || prefix.gap_lines > begin - before)
        return Fail(absl::DataLossError("it skipped slots that it had filled"));
      begin -= prefix.gap_lines;
      std::memcpy(in.ring + ((begin * kLineBytes) & (in.size - 1)), &kWrap, sizeof(kWrap));
    }
    Accept(prefix.ack);
  }
  if (!arrivals.Add(begin, end)) return Fail(absl::DataLossError("it sent too many frames"));
  if (arrivals.position() == before) return;
  if (sequence != kDirectWrites) in_[sequence].arrived = arrivals.position() * kLineBytes;
  // The source of a direct write is the user's, who waits to have it back.
  if (sequence == kDirectWrites || arrivals.unacknowledged() >= kMaxFrames / 2)
    dirty_ = owes_credit_ = true;
}

void FabricChannel::OnMessage(std::span<const std::byte> bytes) {
  AckMessage message{};
  if (bytes.size() >= sizeof(message)) std::memcpy(&message, bytes.data(), sizeof(message));
  const auto index = static_cast<int>(message.lane);
  if (bytes.size() < sizeof(message) || index < 0 || index >= lanes_.size() ||
      lanes_[index].lane == nullptr) {
    return Fail(absl::DataLossError("it sent a malformed ack"));
  }
  losses_.Heard();
  Accept(message.ack);
  LaneSet::State& lane = lanes_[index];
  if (message.query != 0) {
    lane.owed_answer = message.query;
    dirty_ = owes_lane_messages_ = true;
  }
  if (message.answer == 0) return;
  lanes_.Answered(index, message.answer);
  dirty_ = connected_ = true;
  if (message.answer != lane.query) return;
  // A needless copy of a stream's frame is harmless, since only this end writes its slot. One of a
  // direct write could land after the receiver has used the buffer again, so those go one by one.
  for (int sequence = 0; sequence < kSequences; ++sequence) {
    const bool direct = sequence == kDirectWrites;
    const size_t lost = queues_[sequence].Resend(index, lane.query_tick, direct ? 1 : kMaxFrames);
    traffic_.retries += lost;
    recovering_ |= direct && lost > 0;
  }
}

void FabricChannel::OnWriteDone(uint64_t token) {
  if (token == kProbeToken) return;
  const int sequence = static_cast<int>(token % kSequences);
  OutboundFrame& frame = queues_[sequence].Numbered(token / kSequences);
  frame.state = OutboundFrame::State::kSent;
  frame.done_tick = losses_.ticks();
  if (frame.measured) {
    lanes_.Delivered(frame.lane, frame.bytes());
    dirty_ = true;
  }
  Retire(sequence);
}

void FabricChannel::Accept(const Ack& ack) {
  for (int i = 0; i < kSequences; ++i) {
    bool news = queues_[i].OnArrived(ack.arrived[i]);
    if (i != kDirectWrites) news |= queues_[i].OnReleased(ack.released[i]);
    if (!news) continue;
    losses_.Progressed();
    Retire(i);
    // The next one was probably lost too.
    if (i == kDirectWrites && std::exchange(recovering_, false)) QueryAll();
  }
}

void FabricChannel::Retire(int sequence) {
  dirty_ |= queues_[sequence].Retire();
  if (sequence != kDirectWrites)
    out_[sequence].reusable = queues_[sequence].reusable() * kLineBytes;
}

void FabricChannel::Tick() {
  if (stopped_ || !(started_ || connected_)) return;
  losses_.Tick(!connected_ || std::ranges::any_of(out_, &Outbound::stalled) ||
               !std::ranges::all_of(queues_, &SendQueue::empty));
  if (!started_) return;
  losses_.Query();
  owes_lane_messages_ = true;
  // Acknowledge the tail of a burst, so that an idle sender has no cause to ask.
  owes_credit_ |= std::ranges::any_of(arrivals_, &Arrivals::unacknowledged);
  dirty_ = true;
  Flush();
}

bool FabricChannel::Drain() {
  bool drained = true;
  bool all_posted = true;
  for (int i = 0; i < kSequences; ++i) {
    drained &= queues_[i].acknowledged() == EndOf(i);
    all_posted &= queues_[i].end() == EndOf(i) && queues_[i].all_posted();
  }
  if (stopped_ || drained) return true;
  if (all_posted && started_ && !std::exchange(draining_, true)) {
    QueryAll();
    Flush();
  }
  return false;
}

}  // namespace weft::transport
