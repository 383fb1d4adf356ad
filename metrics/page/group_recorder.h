#ifndef WEFT_METRICS_PAGE_GROUP_RECORDER_H_
#define WEFT_METRICS_PAGE_GROUP_RECORDER_H_

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>

#include "metrics/group_observer.h"
#include "metrics/page/call.h"
#include "metrics/page/layout.h"

namespace weft::metrics {

struct GroupIdentity {
  // The same on all members, and on no other group of the job that has this role.
  uint64_t id = 0;
  std::string_view name;  // For people; cut to 64 bytes.
  Role role = Role::kHost;
  int rank = 0;  // In the group.
  int size = 1;
};

// Writes one group's slot of the page, with no lock, allocation or system call. Destroying it marks
// the group closed.
//
// Besides the single thread of GroupObserver's contract, it allows three at once: one that enters
// calls, one that starts and finishes them, and one for the periodic reports. Failed may come from
// any thread.
class GroupRecorder final : public GroupObserver {
 public:
  // Writes to a slot that another process has opened, and will close. Nothing that it reads back is
  // trusted. `page` must outlive it.
  static std::unique_ptr<GroupRecorder> Borrow(std::span<std::byte> page, size_t slot, Role role,
                                               int size);
  ~GroupRecorder() override;

  // For Borrow. Out of range if the page was full.
  size_t SlotIn(const Page& page) const {
    return spare_ != nullptr ? kMaxGroups : &slot_ - page.slots.data();
  }

  // Sequence numbers count from 0 with no gap. While kRecentCalls are unfinished, more are counted
  // as dropped. Calls may finish out of order.
  void Entered(uint64_t sequence, const Call& call, int64_t now);
  // For kDevice and kPointToPoint. The first report for a call counts.
  void Started(uint64_t sequence, int64_t now);
  void Finished(uint64_t sequence, Route route, bool ok, int64_t now);

  void Entered(uint64_t sequence, const Signature& signature, int64_t now) override;
  void Finished(uint64_t sequence, Path path, bool ok, int64_t now) override;
  void Beat(int64_t now) override;
  void Progress(uint64_t pieces) override;
  void SetTraffic(LaneKind lane, bool with_reducers, const Traffic& totals) override;
  void AddCodecBytes(const CodecBytes& bytes) override {
    if (codec_words_ != nullptr) codec_words_->Add(bytes);
  }
  void SetSilence(int peer, int64_t nanoseconds) override;
  void SetReducerTrouble(const ReducerTrouble& worst) override;
  void WaitedFor(int peer, int64_t nanoseconds) override;
  void FellBack(FallbackReason reason) override;
  void EnteredEpoch(uint32_t epoch, int reducers) override;
  void Failed(ErrorKind kind, int culprit, std::string_view message) override;
  // The same for an error that another of the process's groups has counted.
  void NoteFailure(ErrorKind kind, int culprit, std::string_view message) {
    RecordFailure(kind, culprit, message, /*count=*/0);
  }

 private:
  friend class PageWriter;

  // A null slot means that the page is full: the recorder then writes to one that nobody reads.
  GroupRecorder(GroupSlot* slot, uint64_t stamp, const GroupIdentity& identity);

  GroupRecorder(GroupSlot* slot, Role role, int size);

  // For a page that has all of this version, in which the slot is.
  void UseWhole(Page& page);
  // Null if the call was dropped.
  CallRecord* Find(uint64_t sequence);
  void RecordFailure(ErrorKind kind, int culprit, std::string_view message, int count);
  void Digest(uint64_t calls, uint64_t shape, uint64_t count);
  void Count(const CallRecord& record, Route route, uint64_t now);

  const std::unique_ptr<GroupSlot> spare_;
  GroupSlot& slot_;
  const Role role_;
  const int size_;
  const int peers_;
  // The page's, unless it is too old to have them.
  CodecWords* codec_words_ = nullptr;
  SlotAnnex* annex_ = nullptr;
  bool borrowed_ = true;
  std::atomic<bool> failed_{false};
  uint64_t digest_ = 0;
  std::array<Traffic, 4> traffic_{};
};

// CLOCK_MONOTONIC, for the events whose callers bring no time.
int64_t PageNow();

}  // namespace weft::metrics

#endif  // WEFT_METRICS_PAGE_GROUP_RECORDER_H_
