#include "transport/fabric_channel.h"

#include <algorithm>
#include <bit>
#include <cstring>

namespace weft::transport {
namespace {

// A notice is a flow and the low bits of a mark: four laps of the largest ring, which tells a new
// frame from a late copy of an old one.
constexpr int kMarkBits = Lane::kNoticeBits - 2;
constexpr uint64_t kLine = Channel::kAlignment;
static_assert((uint64_t{1} << kMarkBits) * kLine >= uint64_t{4} * Geometry::kMaxRingBytes);

// Small records share a frame, but a large one goes alone: none is usable until its frame is whole.
constexpr uint64_t kFullFrameBytes = 16 << 10;
constexpr int kTicksBeforeQuery = 2;
constexpr int kMaxTicksBetweenQueries = 8;

// The mark nearest to `near` that ends in these bits. It is negative if that lies before the start.
int64_t Widen(uint32_t low, int bits, uint64_t near) {
  const int shift = 32 - bits;
  const int32_t distance =
      static_cast<int32_t>((low - static_cast<uint32_t>(near)) << shift) >> shift;
  return static_cast<int64_t>(near) + distance;
}

// Raises `mark` to a peer's report of it, unless that is stale or impossible.
bool Advance(uint64_t& mark, uint32_t report, uint64_t limit) {
  const int64_t value = Widen(report, 32, mark);
  if (std::cmp_less_equal(value, mark) || std::cmp_greater(value, limit)) return false;
  mark = value;
  return true;
}

}  // namespace

FabricChannel::FabricChannel(Lane& lane, const Geometry& geometry, const Memory& memory)
    : Channel(metrics::LaneKind::kFabric, geometry, memory.send_area, memory.receive_area),
      lane_(lane),
      memory_(memory) {
  static_assert(sizeof(Prefix) <= kPrefixBytes && sizeof(Message) <= Lane::kMaxMessageBytes);
  lane_.SetListener(this);
}

void FabricChannel::Start() {
  started_ = true;
  Query();
}

void FabricChannel::Write(const Region& region, std::span<const std::byte> source,
                          RemoteBuffer target) {
  Flow& flow = flows_[kDirect];
  flow.frames.Push({flow.framed, flow.framed + 1, &region, source, target});
  ++flow.framed;
  traffic_.sent_bytes += source.size();
  dirty_ = true;
}

void FabricChannel::Publish() {
  dirty_ = blocked_ = false;
  if (stopped_) return;
  // Stream 1 first: it carries the results that let the peer go on.
  blocked_ = !PostFrames(1) || !PostFrames(0) || !PostFrames(kDirect);
  if (owes_credit_ || owes_query_ || owed_answer_ != 0) blocked_ |= !SendMessage();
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
      const auto low = static_cast<uint32_t>(frame.begin & ((1U << kMarkBits) - 1));
      // A second copy is confirmed, or it could land after the slot's next use.
      if (!lane_.Write({.region = frame.region,
                        .source = frame.source,
                        .target = frame.target,
                        .notice = static_cast<uint32_t>(index) << kMarkBits | low,
                        .token = (flow.frames.first_number() + flow.posted) * kFlows + index,
                        .confirm = frame.again})) {
        return false;
      }
      frame.state = Frame::State::kInLane;
      if (fresh_receipt) MarkTold();
    }
    ++flow.posted;
  }
  return true;
}

FabricChannel::Frame FabricChannel::CutFrame(int stream) {
  const Outbound& out = out_[stream];
  Flow& flow = flows_[stream];
  const uint64_t offset = (flow.framed * kLine) & (out.size - 1);
  const uint64_t limit = std::min(out.committed - flow.framed * kLine, out.size - offset);
  std::byte* start = out.ring + offset;
  uint64_t span = 0;  // Of the ring.
  uint64_t used = 0;  // Of that, the bytes worth sending.
  while (span < limit && span < kFullFrameBytes) {
    uint32_t bytes = 0;
    std::memcpy(&bytes, start + span, sizeof(bytes));
    used = span + kPrefixBytes + (bytes == kWrap ? 0 : bytes);
    span = bytes == kWrap ? limit : span + Footprint(bytes);
  }
  Prefix prefix{.frame_lines = static_cast<uint32_t>(span / kLine), .receipt = MakeReceipt()};
  std::memcpy(&prefix.record_bytes, start, sizeof(prefix.record_bytes));
  std::memcpy(start, &prefix, sizeof(prefix));

  RemoteBuffer target = memory_.peer_area;
  target.address += start - memory_.send_area;
  const uint64_t begin = std::exchange(flow.framed, flow.framed + span / kLine);
  return {begin, flow.framed, memory_.send_region, {start, used}, target};
}

bool FabricChannel::SendMessage() {
  const Message message{MakeReceipt(), owes_query_ ? last_query_ : 0, owed_answer_};
  if (!lane_.Send(std::as_bytes(std::span(&message, 1)))) return false;
  MarkTold();
  owes_query_ = false;
  owed_answer_ = 0;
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

void FabricChannel::OnNotice(uint32_t notice) {
  const uint32_t index = notice >> kMarkBits;
  if (index >= kFlows) return Fail(absl::DataLossError("it sent a notice for no stream"));
  silent_ticks_ = 0;
  Arrivals& arrivals = arrivals_[index];
  const int64_t begin = Widen(notice, kMarkBits, arrivals.mark);
  const auto find_early = [&](uint64_t mark) {
    return std::ranges::find(arrivals.early, mark, &std::pair<uint64_t, uint64_t>::first);
  };
  if (std::cmp_less(begin, arrivals.mark) || find_early(begin) != arrivals.early.end()) return;

  uint64_t end = begin + 1;
  if (index != kDirect) {
    const Inbound& in = in_[index];
    const uint64_t offset = (begin * kLine) & (in.size - 1);
    Prefix prefix;
    std::memcpy(&prefix, in.ring + offset, sizeof(prefix));
    end = begin + prefix.frame_lines;
    if (prefix.frame_lines == 0 || prefix.frame_lines * kLine > in.size - offset ||
        end * kLine > in.released + in.size) {
      return Fail(absl::DataLossError("it wrote beyond its credit"));
    }
    Accept(prefix.receipt);
  }
  if (std::cmp_not_equal(begin, arrivals.mark)) {
    if (arrivals.early.size() >= kMaxFrames)
      return Fail(absl::DataLossError("it sent too many frames"));
    arrivals.early.emplace_back(begin, end);
    return;
  }
  arrivals.mark = end;
  ++arrivals.untold_frames;
  for (auto next = find_early(end); next != arrivals.early.end();
       next = find_early(arrivals.mark)) {
    arrivals.mark = next->second;
    ++arrivals.untold_frames;
    arrivals.early.erase(next);
  }
  if (index != kDirect) in_[index].arrived = arrivals.mark * kLine;
  // The source of a direct write is the user's, who waits to have it back.
  if (index == kDirect || arrivals.untold_frames >= kMaxFrames / 2) dirty_ = owes_credit_ = true;
}

void FabricChannel::OnMessage(std::span<const std::byte> bytes) {
  Message message;
  if (bytes.size() != sizeof(message))
    return Fail(absl::DataLossError("it sent a malformed receipt"));
  std::memcpy(&message, bytes.data(), sizeof(message));
  silent_ticks_ = 0;
  Accept(message.receipt);
  if (message.query != 0) {
    owed_answer_ = message.query;
    dirty_ = true;
  }
  connected_ |= message.answer != 0;
  if (message.answer == 0 || message.answer != last_query_) return;
  for (Flow& flow : flows_) Resend(flow);
}

void FabricChannel::Resend(Flow& flow) {
  const uint64_t suspect = std::exchange(flow.suspect, 0);
  for (size_t i = 0; i < flow.frames.size() && flow.frames[i].end <= suspect; ++i) {
    Frame& frame = flow.frames[i];
    if (frame.state != Frame::State::kSent || frame.end <= flow.acknowledged) continue;
    frame.state = Frame::State::kUnsent;
    frame.again = true;
    flow.posted = std::min(flow.posted, i);
    ++traffic_.retries;
    dirty_ = true;
  }
}

void FabricChannel::OnWriteDone(uint64_t token) {
  const int index = static_cast<int>(token % kFlows);
  flows_[index].frames.Numbered(token / kFlows).state = Frame::State::kSent;
  Retire(index);
}

void FabricChannel::Accept(const Receipt& receipt) {
  for (int i = 0; i < kFlows; ++i) {
    Flow& flow = flows_[i];
    bool news = Advance(flow.acknowledged, receipt.arrived[i], flow.framed);
    if (i != kDirect) news |= Advance(flow.released, receipt.released[i], flow.framed);
    if (!news) continue;
    stuck_ticks_ = 0;
    Retire(i);
  }
}

void FabricChannel::Retire(int index) {
  Flow& flow = flows_[index];
  while (!flow.frames.empty() && flow.frames.front().state != Frame::State::kInLane &&
         flow.frames.front().end <= flow.acknowledged) {
    flow.finished = flow.frames.front().end;
    flow.frames.Pop();
    if (flow.posted == kMaxFrames) dirty_ = true;  // More may wait behind the limit.
    if (flow.posted > 0) --flow.posted;
  }
  if (index != kDirect) out_[index].reusable = std::min(flow.released, flow.finished) * kLine;
}

bool FabricChannel::AwaitsPeer() const {
  return !connected_ || std::ranges::any_of(out_, &Outbound::stalled) ||
         std::ranges::any_of(flows_, [](const Flow& flow) { return !flow.frames.empty(); });
}

void FabricChannel::Query() {
  for (Flow& flow : flows_) flow.suspect = flow.aged;
  last_query_ = std::max(last_query_ + 1, 1U);
  dirty_ = owes_query_ = true;
  Flush();
}

void FabricChannel::Tick() {
  if (stopped_ || !started_) return;
  for (Flow& flow : flows_) {
    flow.aged = flow.sent;
    for (size_t i = 0; i < flow.posted && flow.frames[i].state == Frame::State::kSent; ++i) {
      flow.sent = std::max(flow.sent, flow.frames[i].end);
    }
  }
  if (AwaitsPeer()) {
    ++silent_ticks_;
    ++stuck_ticks_;
    if (stuck_ticks_ >= kTicksBeforeQuery &&
        (std::has_single_bit(static_cast<unsigned>(stuck_ticks_)) ||
         stuck_ticks_ % kMaxTicksBetweenQueries == 0)) {
      Query();
    }
  } else {
    silent_ticks_ = stuck_ticks_ = 0;
  }
  // Acknowledge the tail of a burst, so that an idle sender has no cause to ask.
  if (std::ranges::any_of(arrivals_, &Arrivals::untold_frames)) dirty_ = owes_credit_ = true;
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
  if (all_posted && !std::exchange(draining_, true)) Query();
  return false;
}

}  // namespace weft::transport
