#include "transport/fabric_channel.h"

#include <algorithm>
#include <cstring>

namespace weft::transport {
namespace {

// Small records share a frame, but a large one goes alone: none is usable until its frame is whole.
constexpr uint64_t kFullFrameBytes = 16 << 10;
// Less says nothing of a lane's speed, so it takes the quickest lane unconfirmed.
constexpr size_t kMeasuredBytes = 4 << 10;
// Even on one lane direct writes are cut, so that acknowledgements keep coming in a huge message.
constexpr size_t kWriteBytes = 4 << 20;
constexpr size_t kStripeBytes = 64 << 10;

}  // namespace

FabricChannel::FabricChannel(const Geometry& geometry, std::byte* send_area,
                             std::byte* receive_area, std::function<Nanos()> clock)
    : Channel(metrics::LaneKind::kFabric, geometry, send_area, receive_area),
      send_area_(send_area),
      lanes_(std::move(clock)) {
  static_assert(sizeof(Prefix) <= kPrefixBytes && sizeof(Message) <= Lane::kMaxMessageBytes);
}

void FabricChannel::Bind(const std::vector<Route>& routes, const Regions& send_regions,
                         std::vector<RemoteBuffer> peer_areas) {
  lanes_.Reset(routes);
  send_regions_ = &send_regions;
  peer_areas_ = std::move(peer_areas);
  stripe_bytes_ = routes.size() > 1 ? kStripeBytes : kWriteBytes;
  for (const Route& route : routes) {
    if (route.lane == nullptr) continue;
    route.lane->SetListener(this);
    gathers_ = route.lane->gathers();
  }
}

void FabricChannel::Write(const Regions& regions, std::span<const std::byte> source,
                          const RemoteBuffer* targets, uint64_t offset) {
  Flow& flow = flows_[kDirect];
  flow.frames.Push({flow.framed, flow.framed + 1, source, &regions, targets, offset});
  ++flow.framed;
  traffic_.sent_bytes += source.size();
  dirty_ = true;
}

void FabricChannel::Attach(int stream, std::byte* to, std::span<const std::byte> data) {
  // Such a record is always the last of its frame.
  if (gathers_ && data.size() >= kFullFrameBytes) {
    flows_[stream].attached.Push({to, data});
  } else {
    Channel::Attach(stream, to, data);
  }
}

void FabricChannel::Publish() {
  dirty_ = blocked_ = false;
  if (stopped_) return;
  // Stream 1 first: it carries the results that let the peer go on.
  if (PostFrames(1) && PostFrames(0)) PostFrames(kDirect);
  if (owes_credit_ || owes_lane_messages_) SendMessages();
  if (blocked_) ++traffic_.retries;
  dirty_ = blocked_;
}

bool FabricChannel::PostFrames(int index) {
  Flow& flow = flows_[index];
  while (flow.posted < kMaxFrames) {
    bool fresh_receipt = false;
    if (flow.posted == flow.frames.size()) {
      if (index == kDirect || flow.framed * kLine == out_[index].committed) break;
      flow.frames.Push(CutFrame(index));
      fresh_receipt = true;
    }
    Frame& frame = flow.frames[flow.posted];
    if (frame.state == Frame::State::kUnsent && frame.end > flow.acknowledged) {
      if (!Post(index, frame)) return false;
      if (fresh_receipt) MarkTold();
    }
    ++flow.posted;
  }
  return true;
}

// If no lane can be chosen, the confirmation or the answer that changes that sets `dirty_`.
bool FabricChannel::Post(int index, Frame& frame) {
  const Flow& flow = flows_[index];
  frame.measured = lanes_.size() > 1 && frame.bytes() >= kMeasuredBytes;
  frame.lane = frame.measured ? lanes_.Pick(frame.bytes()) : lanes_.Quickest();
  if (frame.lane == LaneSet::kNone) return false;
  const Route& route = lanes_[frame.lane];
  const Regions& regions = index == kDirect ? *frame.regions : *send_regions_;
  const RemoteBuffer base =
      (index == kDirect ? frame.targets : peer_areas_.data())[route.rail_there];
  const auto low = static_cast<uint32_t>(frame.begin & ((1U << kMarkBits) - 1));
  // A second copy is confirmed, or it could land after the slot's next use.
  if (!route.lane->Write({.region = regions[route.rail].get(),
                          .source = frame.source,
                          .target = {base.address + frame.offset, base.key},
                          .notice = static_cast<uint32_t>(index) << kMarkBits | low,
                          .token = (flow.frames.first_number() + flow.posted) * kFlows + index,
                          .confirm = frame.again || frame.measured,
                          .tail = frame.tail})) {
    blocked_ = true;
    return false;
  }
  frame.state = Frame::State::kInLane;
  if (frame.measured) lanes_.Posted(frame.lane, frame.bytes());
  return true;
}

FabricChannel::Frame FabricChannel::CutFrame(int stream) {
  const Outbound& out = out_[stream];
  Flow& flow = flows_[stream];
  const auto size_at = [](const std::byte* record) {
    uint32_t bytes = 0;
    std::memcpy(&bytes, record, sizeof(bytes));
    return bytes;
  };
  uint64_t offset = (flow.framed * kLine) & (out.size - 1);
  // A wrap is told by the frame after it, which saves a write.
  const uint64_t gap =
      size_at(out.ring + offset) == kWrap ? out.size - std::exchange(offset, 0) : 0;
  flow.framed += gap / kLine;
  const uint64_t limit = std::min(out.committed - flow.framed * kLine, out.size - offset);
  std::byte* start = out.ring + offset;
  uint64_t span = 0;  // Of the ring.
  uint64_t used = 0;  // Of that, the bytes worth sending.
  while (span < limit && span < kFullFrameBytes && size_at(start + span) != kWrap) {
    used = span + kPrefixBytes + size_at(start + span);
    span += Footprint(size_at(start + span));
  }
  const Prefix prefix{.record_bytes = size_at(start),
                      .frame_lines = static_cast<uint32_t>(span / kLine),
                      .gap_lines = static_cast<uint32_t>(gap / kLine),
                      .receipt = MakeReceipt()};
  std::memcpy(start, &prefix, sizeof(prefix));

  const uint64_t begin = std::exchange(flow.framed, flow.framed + span / kLine);
  Frame frame{.begin = begin,
              .end = flow.framed,
              .source = {start, used},
              .offset = static_cast<uint64_t>(start - send_area_)};
  if (!flow.attached.empty() &&
      flow.attached.front().to + flow.attached.front().data.size() == start + used) {
    frame.tail = flow.attached.front().data;
    frame.source = frame.source.first(used - frame.tail.size());
    flow.attached.Pop();
  }
  return frame;
}

void FabricChannel::SendMessages() {
  if (std::exchange(owes_lane_messages_, false)) {
    for (int index = 0; index < lanes_.size(); ++index) {
      const LaneSet::State& lane = lanes_[index];
      if ((!lane.owes_query && lane.owed_answer == 0) || SendMessage(index)) continue;
      owes_lane_messages_ = true;
      // A lane that leads nowhere refuses for ever. It is tried at each tick, and keeps nobody
      // awake.
      blocked_ |= lane.up || lane.owed_answer != 0 || ticks_ < started_tick_ + 2;
    }
  }
  if (!owes_credit_) return;
  if (const int lane = lanes_.Quickest(); lane != LaneSet::kNone) blocked_ |= !SendMessage(lane);
}

bool FabricChannel::SendMessage(int lane) {
  LaneSet::State& state = lanes_[lane];
  const Message message{MakeReceipt(), state.owes_query ? state.query : 0, state.owed_answer,
                        static_cast<uint32_t>(lane)};
  if (!state.lane->Send(std::as_bytes(std::span(&message, 1)))) return false;
  if (state.up) MarkTold();
  state.owes_query = false;
  state.owed_answer = 0;
  return true;
}

FabricChannel::Receipt FabricChannel::MakeReceipt() const {
  Receipt receipt{};
  for (int i = 0; i < kFlows; ++i) receipt.arrived[i] = static_cast<uint32_t>(arrivals_[i].mark);
  for (int i = 0; i < kStreams; ++i)
    receipt.released[i] = static_cast<uint32_t>(in_[i].released / kLine);
  return receipt;
}

void FabricChannel::MarkTold() {
  for (Inbound& in : in_) in.told = in.released;
  for (Arrivals& arrivals : arrivals_) arrivals.untold_frames = 0;
  owes_credit_ = false;
}

}  // namespace weft::transport
