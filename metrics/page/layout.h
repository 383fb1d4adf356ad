// The counter page: memory that a rank writes and its sidecar reads. Neither ever waits for the
// other. Every field is an atomic word, so a reader may see old values but never torn ones; a stamp
// guards fields that must belong together. Only the parts in use take memory.
//
// A later version adds to the page's end only, so a reader takes as much as it knows and the page
// has. Any change to these structs or to counters.h needs a new kPageVersion.
#ifndef WEFT_METRICS_PAGE_LAYOUT_H_
#define WEFT_METRICS_PAGE_LAYOUT_H_

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

#include "metrics/codec_bytes.h"
#include "metrics/page/counters.h"

namespace weft::metrics {

inline constexpr uint64_t kPageMagic = 0x6567617074666577;  // "weftpage"
inline constexpr uint64_t kPageVersion = 2;
// The oldest version whose reader can read this one: later versions only append to the page.
inline constexpr uint64_t kOldestPageVersion = 1;

inline constexpr size_t kMaxGroups = 256;
inline constexpr size_t kRecentCalls = 1024;
inline constexpr uint64_t kDigestStride = 16;
// Waits and silences are kept for the peers below this rank.
inline constexpr int kMaxPeers = 2048;

// On x86-64 all but AddShared and Exchange are plain loads and stores.
class Word {
 public:
  uint64_t Get() const { return value_.load(std::memory_order_acquire); }
  void Set(uint64_t value) { value_.store(value, std::memory_order_release); }
  // For a word that one thread at a time writes.
  void Add(uint64_t amount) { Set(Get() + amount); }
  void AddShared(uint64_t amount) { value_.fetch_add(amount, std::memory_order_relaxed); }
  uint64_t Exchange(uint64_t value) { return value_.exchange(value); }

 private:
  std::atomic<uint64_t> value_;
};

// Times are the writer's CLOCK_MONOTONIC, and 0 until the event happens.
struct alignas(64) CallRecord {
  Word stamp;  // The sequence number plus 1, or 0 while the record is being replaced.
  Word shape;  // From the low end: a byte each of op, type and reduce, one unused, then the root.
  Word count;
  Word entered_at;
  Word started_at;
  Word finished_at;
  Word outcome;  // The route, plus kCallFailed.
};
inline constexpr uint64_t kCallFailed = 0x100;

struct alignas(64) GroupState {
  Word id;
  Word role;
  Word rank;
  Word size;
  std::array<Word, 8> name;  // Text is padded with zeros.
  Word opened_at;
  Word closed_at;

  Word entered;  // Calls entered before any failure.
  Word current;  // The first call that has not succeeded.
  Word advanced_at;
  Word busy_nanos;  // Time during which a call had started and not finished.
  Word beat;
  Word pieces;
  Word epoch;
  Word reducers;
  // A hash of all calls so far, taken at every 16th, 256th, 4096th and 65536th, so that ranks which
  // are sampled at different moments can still be compared. The high half is the hash, and the low
  // half the number of calls divided by kDigestStride.
  std::array<Word, 4> digests;

  Word failed_at;  // Set after the rest of the failure.
  Word failure_kind;
  Word culprit;
  std::array<Word, 64> failure;
};

struct GroupSlot {
  Word stamp;  // Grows with each group that takes the slot; 0 while that is going on.
  GroupState state;
  // Never reset, so the sum over all slots covers the groups that have ended.
  std::array<Word, counter::kCount> counters;
  std::array<CallRecord, kRecentCalls> calls;  // By sequence number, modulo the size.
  std::array<Word, kMaxPeers> waited_nanos;
  std::array<Word, kMaxPeers> silence_nanos;
};

// More of a slot.
struct alignas(64) SlotAnnex {
  std::array<Word, kPlainKinds> plain_bytes;  // Never reset, like the counters.
  std::array<Word, kPlainKinds> plain_bytes_at_open;
  // As in ReducerTrouble.
  Word reducer_silence;
  Word reducer_percent;
  std::array<Word, 16> reducer;
};

// Any thread may add to them.
struct CodecWords : std::array<Word, CodecBytes::kCounts> {
  void Add(const CodecBytes& bytes) {
    for (size_t i = 0; i < size(); ++i) {
      if (bytes.counts[i] != 0) (*this)[i].AddShared(bytes.counts[i]);
    }
  }
};

struct Page {
  // These three stay where they are in every version.
  Word magic;
  Word version;
  Word oldest_version;

  Word created_at;
  Word beat;
  Word exited;  // The process is ending of its own accord.
  Word stepped_at;
  Word step_nanos;  // Of the last step.
  Word slots_used;
  std::array<Word, counter::kCount> counters;  // Those that belong to no group.
  std::array<GroupSlot, kMaxGroups> slots;

  // From version 2.
  CodecWords codec_bytes;
  std::array<SlotAnnex, kMaxGroups> annexes;
};

static_assert(sizeof(Page) == 31316544, "the layout changed: raise kPageVersion");

// How many whole slots a page of that size has.
constexpr size_t SlotsWithin(size_t page_bytes) {
  constexpr size_t kStart = offsetof(Page, slots);
  return page_bytes < kStart ? 0 : std::min(kMaxGroups, (page_bytes - kStart) / sizeof(GroupSlot));
}

}  // namespace weft::metrics

#endif  // WEFT_METRICS_PAGE_LAYOUT_H_
