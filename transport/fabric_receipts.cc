// What a FabricChannel does with its lanes' events.
#include <algorithm>
#include <cstring>

#include "transport/fabric_channel.h"

namespace weft::transport {
namespace {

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

void FabricChannel::OnNotice(uint32_t notice) {
  const uint32_t index = notice >> kMarkBits;
  if (index >= kFlows) return Fail(absl::DataLossError("it sent a notice for no stream"));
  silent_ticks_ = 0;
  Arrivals& arrivals = arrivals_[index];
  int64_t begin = Widen(notice, kMarkBits, arrivals.mark);
  const auto find_early = [&](uint64_t mark) {
    return std::ranges::find(arrivals.early, mark, &std::pair<uint64_t, uint64_t>::first);
  };
  if (std::cmp_less(begin, arrivals.mark)) return;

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
    if (prefix.gap_lines != 0) {
      if (offset != 0 || prefix.gap_lines > begin - arrivals.mark)
        return Fail(absl::DataLossError("it skipped slots that it had filled"));
      begin -= prefix.gap_lines;
      std::memcpy(in.ring + ((begin * kLine) & (in.size - 1)), &kWrap, sizeof(kWrap));
    }
    Accept(prefix.receipt);
  }
  if (find_early(begin) != arrivals.early.end()) return;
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
  Message message{};
  if (bytes.size() == sizeof(message)) std::memcpy(&message, bytes.data(), sizeof(message));
  const auto index = static_cast<int>(message.lane);
  if (bytes.size() != sizeof(message) || index < 0 || index >= lanes_.size() ||
      lanes_[index].lane == nullptr) {
    return Fail(absl::DataLossError("it sent a malformed receipt"));
  }
  silent_ticks_ = 0;
  Accept(message.receipt);
  LaneSet::State& lane = lanes_[index];
  if (message.query != 0) {
    lane.owed_answer = message.query;
    dirty_ = owes_lane_messages_ = true;
  }
  if (message.answer == 0) return;
  lanes_.Answered(index, message.answer);
  dirty_ = connected_ = true;
  if (message.answer != lane.query) return;
  for (int flow = 0; flow < kFlows; ++flow) Resend(flow, index);
}

void FabricChannel::OnWriteDone(uint64_t token) {
  const int index = static_cast<int>(token % kFlows);
  Frame& frame = flows_[index].frames.Numbered(token / kFlows);
  frame.state = Frame::State::kSent;
  frame.done_tick = ticks_;
  if (frame.measured) {
    lanes_.Delivered(frame.lane, frame.bytes());
    dirty_ = true;
  }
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
    // The next one was probably lost too.
    if (i == kDirect && std::exchange(recovering_, false)) QueryAll();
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

}  // namespace weft::transport
