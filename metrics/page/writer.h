#ifndef WEFT_METRICS_PAGE_WRITER_H_
#define WEFT_METRICS_PAGE_WRITER_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>

#include "metrics/page/group_recorder.h"
#include "metrics/page/layout.h"

namespace weft::metrics {

// A process's side of its counter page. Every method may be called from any thread, and only
// OpenGroup locks or allocates.
class PageWriter {
 public:
  static constexpr size_t kBytes = sizeof(Page);

  // `memory` is kBytes of zeros, aligned to 64. It must outlive this and every recorder.
  explicit PageWriter(void* memory);

  // Never null. Past kMaxGroups open at once, a group goes unseen and is counted as dropped.
  std::unique_ptr<GroupRecorder> OpenGroup(const GroupIdentity& identity);

  size_t SlotOf(const GroupRecorder& recorder) const { return recorder.SlotIn(page_); }

  // The end of a training step. The first one has no duration.
  void Step(int64_t now);

  // For what belongs to no group: NCCL's own sends and receives.
  void AddNetBytes(LaneKind lane, Direction direction, uint64_t bytes) {
    page_.counters[counter::Bytes(Flow::kNet, lane, direction)].AddShared(bytes);
  }
  void AddCodecBytes(const CodecBytes& bytes) { page_.codec_bytes.Add(bytes); }
  void AddRetries(uint64_t count) { page_.counters[counter::kRetries].AddShared(count); }
  void AddCreditStalls(uint64_t count) { page_.counters[counter::kCreditStalls].AddShared(count); }
  void AddError(ErrorKind kind) {
    page_.counters[counter::kErrors + static_cast<size_t>(kind)].AddShared(1);
  }

  void SetStrangers(uint64_t total) { page_.counters[counter::kStrangers].Set(total); }

  // Shows that the process is being scheduled. Several times a second.
  void Beat(int64_t now) { page_.beat.Set(now); }
  // Tells an exit from a crash.
  void MarkExited() { page_.exited.Set(1); }

 private:
  GroupSlot* ChooseSlot();

  Page& page_;
  std::mutex mutex_;
  uint64_t opened_ = 0;
};

}  // namespace weft::metrics

#endif  // WEFT_METRICS_PAGE_WRITER_H_
