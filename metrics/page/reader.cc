#include "metrics/page/reader.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "base/log.h"
#include "metrics/page/layout.h"

namespace weft::metrics {
namespace {

constexpr uint64_t kMaxGroupSize = 1 << 20;

// Small enough that sums and differences of a few cannot overflow.
int64_t Time(const Word& word) { return static_cast<int64_t>(word.Get() % (uint64_t{1} << 60)); }

std::string Text(std::span<const Word> words) {
  std::string text;
  for (const Word& word : words) {
    const uint64_t bytes = word.Get();
    text.append(reinterpret_cast<const char*>(&bytes), sizeof(bytes));
  }
  text.erase(text.find_last_not_of('\0') + 1);
  return base::Printable(text);
}

std::optional<CallSnapshot> ReadCall(const GroupSlot& slot, uint64_t sequence) {
  const CallRecord& record = slot.calls[sequence % kRecentCalls];
  if (record.stamp.Get() != sequence + 1) return std::nullopt;
  const uint64_t shape = record.shape.Get();
  CallSnapshot call{
      .sequence = sequence,
      .call = {Known(static_cast<Op>(shape & 0xff)), static_cast<DataType>(shape >> 8 & 0xff),
               static_cast<ReduceOp>(shape >> 16 & 0xff), static_cast<int32_t>(shape >> 32),
               record.count.Get()},
      .entered_at = Time(record.entered_at),
      .started_at = Time(record.started_at),
      .finished_at = Time(record.finished_at)};
  if (call.finished_at != 0) {
    const uint64_t outcome = record.outcome.Get();
    call.route = std::min(static_cast<Route>(outcome & 0xff), Route::kCollNet);
    call.failed = outcome >= kCallFailed;
  }
  if (record.stamp.Get() != sequence + 1) return std::nullopt;
  return call;
}

void ReadProgress(const GroupSlot& slot, size_t calls, GroupSnapshot& group) {
  const GroupState& state = slot.state;
  group.current = state.current.Get();
  group.entered = state.entered.Get();
  group.advanced_at = Time(state.advanced_at);
  group.busy_nanos = Time(state.busy_nanos);
  group.beat = Time(state.beat);
  group.pieces = state.pieces.Get();
  group.epoch = static_cast<uint32_t>(state.epoch.Get());
  group.reducers = static_cast<uint32_t>(state.reducers.Get());
  for (const Word& word : state.digests) {
    const uint64_t digest = word.Get();
    if (digest != 0) group.digests[static_cast<uint32_t>(digest) * kDigestStride] = digest >> 32;
  }
  // One more than was entered: the call that came after a failure.
  const bool all = calls >= kRecentCalls;
  const uint64_t end =
      (all ? std::min(group.entered, group.current + kRecentCalls) : group.current) + 1;
  for (uint64_t back = std::min<uint64_t>(end, all ? kRecentCalls + 1 : calls); back > 0; --back) {
    if (const auto call = ReadCall(slot, end - back)) group.calls.push_back(*call);
  }
  for (int peer = 0; peer < std::min(group.size, kMaxPeers); ++peer) {
    group.waited_nanos.push_back(Time(slot.waited_nanos[peer]));
    group.silence_nanos.push_back(Time(slot.silence_nanos[peer]));
  }
}

// Returns false if the slot makes no sense.
bool ReadGroup(const GroupSlot& slot, size_t calls, GroupSnapshot& group) {
  const GroupState& state = slot.state;
  const uint64_t role = state.role.Get();
  const uint64_t rank = state.rank.Get();
  const uint64_t size = state.size.Get();
  if (role >= kRoles || size > kMaxGroupSize || rank >= size) return false;
  group.id = state.id.Get();
  group.name = Text(state.name);
  group.role = static_cast<Role>(role);
  group.rank = static_cast<int>(rank);
  group.size = static_cast<int>(size);
  group.opened_at = Time(state.opened_at);
  group.closed_at = Time(state.closed_at);
  if (const int64_t failed_at = Time(state.failed_at); failed_at != 0) {
    const uint64_t kind = state.failure_kind.Get();
    const uint64_t culprit = state.culprit.Get();
    if (kind >= kErrorKinds) return false;
    group.failure = {failed_at, static_cast<ErrorKind>(kind),
                     culprit < size ? static_cast<int>(culprit) : -1, Text(state.failure)};
  }
  ReadProgress(slot, calls, group);
  return true;
}

void ReadAnnex(const SlotAnnex& annex, GroupSnapshot& group, PlainBytes& totals) {
  for (size_t kind = 0; kind < kPlainKinds; ++kind) {
    const uint64_t at_open = annex.plain_bytes_at_open[kind].Get();
    const uint64_t total = annex.plain_bytes[kind].Get();
    totals[kind] += total;
    group.plain_bytes[kind] = total - at_open;
  }
  group.reducer = Text(annex.reducer);
  group.reducer_silence = Time(annex.reducer_silence);
  group.reducer_percent = static_cast<int>(std::min<uint64_t>(annex.reducer_percent.Get(), 100));
}

void AddTo(Totals& totals, const std::array<Word, counter::kCount>& counters) {
  for (size_t i = 0; i < counter::kCount; ++i) totals[i] += counters[i].Get();
}

}  // namespace

absl::StatusOr<PageSnapshot> ReadPage(std::span<const std::byte> memory, size_t calls) {
  const auto* start = reinterpret_cast<const Word*>(memory.data());
  if (memory.size() < 3 * sizeof(Word) || start[0].Get() != kPageMagic) {
    return absl::DataLossError("it is not a counter page");
  }
  if (const uint64_t version = start[1].Get();
      version < kOldestPageVersion || start[2].Get() > kPageVersion) {
    return absl::UnimplementedError(absl::StrCat("its counter page has version ", version,
                                                 " and this release reads version ", kPageVersion,
                                                 "; run one release of Weft in the whole pod"));
  }
  if (SlotsWithin(memory.size()) == 0) {
    return absl::DataLossError(absl::StrCat("its counter page has only ", memory.size(), " bytes"));
  }
  const Page& page = *reinterpret_cast<const Page*>(memory.data());
  const uint64_t used = page.slots_used.Get();
  if (used > SlotsWithin(memory.size()))
    return absl::DataLossError("its counter page has too many groups");

  PageSnapshot snapshot{.created_at = Time(page.created_at),
                        .beat = Time(page.beat),
                        .exited = page.exited.Get() != 0,
                        .step_nanos = Time(page.step_nanos)};
  AddTo(snapshot.totals, page.counters);
  const bool whole = memory.size() >= sizeof(Page);
  for (size_t i = 0; whole && i < CodecBytes::kCounts; ++i)
    snapshot.codec_bytes.counts[i] = page.codec_bytes[i].Get();
  for (const GroupSlot& slot : std::span(page.slots).first(used)) {
    AddTo(snapshot.totals, slot.counters);
    GroupSnapshot group{.stamp = slot.stamp.Get()};
    if (whole) ReadAnnex(page.annexes[&slot - page.slots.data()], group, snapshot.plain_bytes);
    if (group.stamp == 0) continue;
    const bool sound = ReadGroup(slot, calls, group);
    if (slot.stamp.Get() != group.stamp) continue;  // Another group took the slot meanwhile.
    if (!sound) return absl::DataLossError("a group in its counter page is corrupt");
    snapshot.groups.push_back(std::move(group));
  }
  std::ranges::sort(snapshot.groups, {}, &GroupSnapshot::stamp);
  return snapshot;
}

}  // namespace weft::metrics
