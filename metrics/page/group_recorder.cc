#include "metrics/page/group_recorder.h"

#include <algorithm>
#include <bit>
#include <chrono>
#include <cstring>
#include <span>

namespace weft::metrics {
namespace {

void SetText(std::span<Word> words, std::string_view text) {
  for (Word& word : words) {
    uint64_t bytes = 0;
    text.remove_prefix(text.copy(reinterpret_cast<char*>(&bytes), sizeof(bytes)));
    word.Set(bytes);
  }
}

uint64_t Since(uint64_t then, uint64_t now) { return now > then ? now - then : 0; }

}  // namespace

int64_t PageNow() { return std::chrono::steady_clock::now().time_since_epoch().count(); }

GroupRecorder::GroupRecorder(GroupSlot* slot, Role role, int size)
    : spare_(slot == nullptr ? std::make_unique<GroupSlot>() : nullptr),
      slot_(slot == nullptr ? *spare_ : *slot),
      role_(role),
      size_(size),
      peers_(std::min(size, kMaxPeers)) {}

std::unique_ptr<GroupRecorder> GroupRecorder::Borrow(std::span<std::byte> page, size_t slot,
                                                     Role role, int size) {
  GroupSlot* const found = slot < SlotsWithin(page.size())
                               ? &reinterpret_cast<Page*>(page.data())->slots[slot]
                               : nullptr;
  std::unique_ptr<GroupRecorder> recorder(new GroupRecorder(found, role, size));
  if (page.size() >= sizeof(Page)) recorder->UseWhole(*reinterpret_cast<Page*>(page.data()));
  return recorder;
}

void GroupRecorder::UseWhole(Page& page) {
  codec_words_ = &page.codec_bytes;
  if (spare_ != nullptr) return;
  annex_ = &page.annexes[SlotIn(page)];
  if (borrowed_) return;
  for (size_t kind = 0; kind < kPlainKinds; ++kind)
    annex_->plain_bytes_at_open[kind].Set(annex_->plain_bytes[kind].Get());
  SetReducerTrouble({});
}

GroupRecorder::GroupRecorder(GroupSlot* slot, uint64_t stamp, const GroupIdentity& identity)
    : GroupRecorder(slot, identity.role, identity.size) {
  borrowed_ = false;
  slot_.stamp.Set(0);
  GroupState& state = slot_.state;
  for (Word* word :
       {&state.closed_at, &state.entered, &state.current, &state.advanced_at, &state.busy_nanos,
        &state.beat, &state.pieces, &state.epoch, &state.reducers, &state.failed_at}) {
    word->Set(0);
  }
  for (Word& word : state.digests) word.Set(0);
  // This also takes the page faults, which would otherwise fall on the data path.
  for (CallRecord& record : slot_.calls) record.stamp.Set(0);
  for (Word& word : slot_.counters) word.Add(0);
  for (int peer = 0; peer < peers_; ++peer) {
    slot_.waited_nanos[peer].Set(0);
    slot_.silence_nanos[peer].Set(0);
  }
  state.id.Set(identity.id);
  state.role.Set(static_cast<uint64_t>(identity.role));
  state.rank.Set(identity.rank);
  state.size.Set(identity.size);
  SetText(state.name, identity.name);
  state.opened_at.Set(PageNow());
  slot_.stamp.Set(stamp);
}

GroupRecorder::~GroupRecorder() {
  if (!borrowed_) slot_.state.closed_at.Set(PageNow());
}

CallRecord* GroupRecorder::Find(uint64_t sequence) {
  CallRecord& record = slot_.calls[sequence % kRecentCalls];
  return record.stamp.Get() == sequence + 1 ? &record : nullptr;
}

void GroupRecorder::Digest(uint64_t calls, uint64_t shape, uint64_t count) {
  constexpr uint64_t kOdd = 0x9e3779b97f4a7c15;
  digest_ = (std::rotl((digest_ ^ shape) * kOdd, 32) ^ count) * kOdd;
  uint64_t stride = kDigestStride;
  for (Word& word : slot_.state.digests) {
    if ((calls & (stride - 1)) != 0) return;
    word.Set(digest_ >> 32 << 32 | static_cast<uint32_t>(calls / kDigestStride));
    stride *= kDigestStride;
  }
}

void GroupRecorder::Entered(uint64_t sequence, const Call& call, int64_t now) {
  GroupState& state = slot_.state;
  if (role_ == Role::kProxy) slot_.counters[counter::kProxyPosted].Add(1);
  const uint64_t shape =
      static_cast<uint64_t>(Known(call.op)) | static_cast<uint64_t>(call.type) << 8 |
      static_cast<uint64_t>(call.reduce) << 16 | uint64_t{static_cast<uint32_t>(call.root)} << 32;
  const uint64_t current = state.current.Get();
  if (failed_.load(std::memory_order_relaxed)) {
    // A program that ignores the error must not wipe out what led to it. The first call still
    // matters: it may be the one that the ranks disagree on.
    if (sequence != current) return;
  } else {
    state.entered.Set(sequence + 1);
    Digest(sequence + 1, shape, call.count);
  }
  if (sequence - current >= kRecentCalls) {
    slot_.counters[counter::kDroppedCalls].Add(1);
    return;
  }
  CallRecord& record = slot_.calls[sequence % kRecentCalls];
  record.stamp.Set(0);
  record.shape.Set(shape);
  record.count.Set(call.count);
  record.entered_at.Set(now);
  record.started_at.Set(role_ == Role::kHost || role_ == Role::kProxy ? now : 0);
  record.finished_at.Set(0);
  record.stamp.Set(sequence + 1);
}

void GroupRecorder::Started(uint64_t sequence, int64_t now) {
  CallRecord* record = Find(sequence);
  if (record != nullptr && record->started_at.Get() == 0) record->started_at.Set(now);
}

void GroupRecorder::Count(const CallRecord& record, Route route, uint64_t now) {
  size_t histogram = counter::kProxyHistogram;
  if (role_ != Role::kProxy) {
    const uint64_t shape = record.shape.Get();
    const auto type = static_cast<uint8_t>(shape >> 8);
    const size_t element = type < kDataTypes ? SizeOf(static_cast<DataType>(type)) : 1;
    const auto op = static_cast<Op>(shape & 0xff);
    const uint64_t bytes = record.count.Get() * element;
    histogram = counter::CallHistogram(std::min(op, Op::kOther), SizeClassOf(bytes),
                                       std::min(route, Route::kCollNet));
    const auto [kind, cost] = PlainCost(op, bytes, size_);
    if (annex_ != nullptr) annex_->plain_bytes[kind].Add(cost);
  }
  const uint64_t started = std::max(record.entered_at.Get(), record.started_at.Get());
  const uint64_t nanos = Since(started, now);
  slot_.counters[histogram + BucketOf(nanos, kCallUnitNanos)].Add(1);
  slot_.counters[histogram + kBuckets].Add(nanos);
  slot_.state.busy_nanos.Add(Since(std::max(started, slot_.state.advanced_at.Get()), now));
}

void GroupRecorder::Finished(uint64_t sequence, Route route, bool ok, int64_t now) {
  GroupState& state = slot_.state;
  CallRecord* record = Find(sequence);
  if (record != nullptr) {
    record->outcome.Set(static_cast<uint64_t>(route) | (ok ? 0 : kCallFailed));
    record->finished_at.Set(now);
  }
  if (!ok) {
    if (role_ == Role::kProxy) slot_.counters[counter::kProxyFailed].Add(1);
    return;
  }
  if (record != nullptr) Count(*record, route, now);
  state.advanced_at.Set(now);
  uint64_t current = state.current.Get();
  if (record == nullptr || sequence == current) current = std::max(current, sequence + 1);
  // Past those that finished ahead of their turn.
  for (const uint64_t entered = state.entered.Get(); current < entered; ++current) {
    const CallRecord* next = Find(current);
    if (next == nullptr || next->finished_at.Get() == 0 || next->outcome.Get() >= kCallFailed)
      break;
  }
  state.current.Set(current);
}

void GroupRecorder::Entered(uint64_t sequence, const Signature& signature, int64_t now) {
  Entered(sequence,
          Call{OpOf(signature.kind), signature.type, signature.op, signature.root, signature.count},
          now);
  if (role_ == Role::kPointToPoint) Started(sequence, now);
}

void GroupRecorder::Finished(uint64_t sequence, Path path, bool ok, int64_t now) {
  Finished(sequence, static_cast<Route>(path), ok, now);
}

void GroupRecorder::Beat(int64_t now) { slot_.state.beat.Set(now); }

void GroupRecorder::Progress(uint64_t pieces) { slot_.state.pieces.Set(pieces); }

void GroupRecorder::SetTraffic(LaneKind lane, bool with_reducers, const Traffic& totals) {
  const Flow flow = with_reducers ? Flow::kReducers : Flow::kRanks;
  Traffic& before = traffic_[static_cast<size_t>(flow) * 2 + static_cast<size_t>(lane)];
  auto& counters = slot_.counters;
  counters[counter::Bytes(flow, lane, Direction::kSent)].Add(
      Since(before.sent_bytes, totals.sent_bytes));
  counters[counter::Bytes(flow, lane, Direction::kReceived)].Add(
      Since(before.received_bytes, totals.received_bytes));
  counters[counter::kRetries].Add(Since(before.retries, totals.retries));
  counters[counter::kCreditStalls].Add(Since(before.credit_stalls, totals.credit_stalls));
  before = totals;
}

void GroupRecorder::SetSilence(int peer, int64_t nanoseconds) {
  // What was silent when the group failed is evidence.
  if (failed_.load(std::memory_order_relaxed)) return;
  if (peer >= 0 && peer < peers_) slot_.silence_nanos[peer].Set(nanoseconds);
}

void GroupRecorder::SetReducerTrouble(const ReducerTrouble& worst) {
  if (annex_ == nullptr) return;
  annex_->reducer_silence.Set(worst.silence);
  annex_->reducer_percent.Set(worst.percent);
  SetText(annex_->reducer, worst.name);
}

void GroupRecorder::WaitedFor(int peer, int64_t nanoseconds) {
  if (peer >= 0 && peer < peers_ && nanoseconds > 0) slot_.waited_nanos[peer].Add(nanoseconds);
}

void GroupRecorder::FellBack(FallbackReason reason) {
  // A reducer's reason comes off the wire.
  const auto index = static_cast<size_t>(std::min(reason, FallbackReason::kUnreachable));
  slot_.counters[counter::kFallbacks + index].Add(1);
}

void GroupRecorder::EnteredEpoch(uint32_t epoch, int reducers) {
  slot_.state.epoch.Set(epoch);
  slot_.state.reducers.Set(reducers);
}

void GroupRecorder::Failed(ErrorKind kind, int culprit, std::string_view message) {
  RecordFailure(kind, culprit, message, /*count=*/1);
}

void GroupRecorder::RecordFailure(ErrorKind kind, int culprit, std::string_view message,
                                  int count) {
  if (failed_.exchange(true)) return;
  const auto index = static_cast<size_t>(std::min(kind, ErrorKind::kLocal));
  slot_.counters[counter::kErrors + index].Add(count);
  GroupState& state = slot_.state;
  state.failure_kind.Set(index);
  state.culprit.Set(culprit);
  SetText(state.failure, message);
  state.failed_at.Set(PageNow());
}

}  // namespace weft::metrics
