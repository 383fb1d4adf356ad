#include "metrics/page/writer.h"

#include <span>

namespace weft::metrics {
namespace {

// How many ended groups stay readable before their slots are used again.
constexpr int kClosedKept = 8;

}  // namespace

PageWriter::PageWriter(void* memory) : page_(*static_cast<Page*>(memory)) {
  page_.version.Set(kPageVersion);
  page_.oldest_version.Set(kOldestPageVersion);
  page_.created_at.Set(PageNow());
  page_.beat.Set(PageNow());
  page_.magic.Set(kPageMagic);
}

GroupSlot* PageWriter::ChooseSlot() {
  const size_t used = page_.slots_used.Get();
  GroupSlot* oldest = nullptr;
  int closed = 0;
  for (GroupSlot& slot : std::span(page_.slots).first(std::min(used, kMaxGroups))) {
    const uint64_t closed_at = slot.state.closed_at.Get();
    if (closed_at == 0) continue;
    ++closed;
    if (oldest == nullptr || closed_at < oldest->state.closed_at.Get()) oldest = &slot;
  }
  if (closed >= kClosedKept || used >= kMaxGroups) return oldest;
  page_.slots_used.Set(used + 1);
  return &page_.slots[used];
}

std::unique_ptr<GroupRecorder> PageWriter::OpenGroup(const GroupIdentity& identity) {
  const std::scoped_lock lock(mutex_);
  GroupSlot* slot = ChooseSlot();
  if (slot == nullptr) page_.counters[counter::kDroppedGroups].AddShared(1);
  std::unique_ptr<GroupRecorder> recorder(new GroupRecorder(slot, ++opened_, identity));
  recorder->UseWhole(page_);
  return recorder;
}

void PageWriter::Step(int64_t now) {
  page_.counters[counter::kSteps].AddShared(1);
  const auto before = static_cast<int64_t>(page_.stepped_at.Exchange(now));
  if (before == 0 || before > now) return;
  const uint64_t nanos = now - before;
  page_.step_nanos.Set(nanos);
  page_.counters[counter::kStepHistogram + BucketOf(nanos, kStepUnitNanos)].AddShared(1);
  page_.counters[counter::kStepHistogram + kBuckets].AddShared(nanos);
}

}  // namespace weft::metrics
