#ifndef WEFT_COLLNET_STRAND_BACKLOG_H_
#define WEFT_COLLNET_STRAND_BACKLOG_H_

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "absl/status/status.h"
#include "base/clock.h"
#include "base/queue.h"
#include "base/signature.h"
#include "collnet/plan/plan.h"
#include "collnet/request.h"
#include "metrics/group_observer.h"
#include "transport/channel/shared_heap.h"

namespace weft::collnet {

// The collectives that a rank has been asked for and has not finished, and the memory fed to them.
// It completes each request once, in order.
class Backlog {
 public:
  struct Collective {
    Signature signature;
    uint64_t digest = 0;
    uint64_t turned = 0;  // For Plan::Next.
    uint64_t fed = 0;
    bool fed_all = false;
    bool striped = false;   // Bulk strands carry it, and this backlog's own strand passes it by.
    size_t next_range = 0;  // The first that is not wholly cut yet.
    metrics::Path path = metrics::Path::kDirect;
  };

  // The part of a chunk that lies in one range. A pointer is null if the caller's was.
  struct Segment {
    size_t offset = 0;  // In the chunk.
    size_t bytes = 0;
    const std::byte* in = nullptr;
    std::byte* out = nullptr;  // For a chunk that is kept apart, in the first slice.
    uint64_t out_stride = 0;
  };

  // `of_host`: it is fed for all the ranks of a host, so both buffers have room for every slice.
  Backlog(int ranks, metrics::GroupObserver& observer, bool of_host = false)
      : ranks_(ranks), of_host_(of_host), observer_(observer) {}

  // From now on, collectives of that many bytes or more are striped.
  void StripeFrom(uint64_t bytes) { stripe_from_ = bytes; }
  // The same for a group of two levels: only those that hosts combine, counting all their slices.
  void CombineFrom(uint64_t bytes) {
    stripe_from_ = bytes;
    combines_ = true;
  }

  // Both refuse a bad call with kInvalidArgument, and then change nothing.
  // `salt` goes into the digest.
  absl::Status Begin(const Signature& signature, uint64_t salt = 0);
  // Tells the observer of what has been begun. It is apart so that the first data can leave before
  // the clock is read.
  void Report(Nanos now);
  bool has_unreported() const { return reported_ < next(); }
  absl::Status Feed(const Range& range, Request& request);

  // For a collective that may finish without being queued. Announce tells the observer of the next
  // one. Then either Bypass ends it, or Begin queues it after all.
  bool MayBypass(const Signature& signature) const {
    return empty() && Check(signature).ok() && !IsStriped(signature);
  }
  void Announce(const Signature& signature, Nanos now) {
    observer_.Entered(reported_++, signature, now);
  }
  void Bypass(const Signature& signature, Nanos now);

  // Sequence numbers from oldest() up to next() are unfinished.
  uint64_t oldest() const { return collectives_.first_number(); }
  uint64_t next() const { return collectives_.next_number(); }
  bool empty() const { return collectives_.empty(); }
  Collective& operator[](uint64_t sequence) { return collectives_.Numbered(sequence); }
  const Collective& operator[](uint64_t sequence) const { return collectives_.Numbered(sequence); }
  // The first unfinished one from `sequence` on that is striped, or is not; or next().
  uint64_t FirstFrom(uint64_t sequence, bool striped) const {
    sequence = std::max(sequence, oldest());
    while (sequence != next() && (*this)[sequence].striped != striped) ++sequence;
    return sequence;
  }
  bool last_was_striped() const { return last_was_striped_; }
  // Also knows those that finished lately.
  std::optional<Signature> Find(uint64_t sequence) const;
  bool Uses(const transport::Allocation& allocation) const;

  // The range in which `chunk`, the collective's next, starts. All of it has been fed.
  size_t FirstRange(Collective& collective, const Chunk& chunk) const;
  // `range` is that one or an earlier one of the collective.
  void ForEachSegment(size_t range, const Chunk& chunk, auto visit) const {
    const uint64_t out_slice = chunk.apart ? 0 : chunk.slice;
    for (size_t done = 0; done < chunk.bytes; ++range) {
      const Fed& fed = ranges_.Numbered(range);
      if (fed.end <= chunk.offset) continue;
      const uint64_t skip = chunk.offset + done - fed.begin;
      const size_t bytes = std::min<uint64_t>(chunk.bytes - done, fed.end - fed.begin - skip);
      visit(Segment{done, bytes,
                    fed.in == nullptr ? nullptr : fed.in + chunk.slice * fed.in_stride + skip,
                    fed.out == nullptr ? nullptr : fed.out + out_slice * fed.out_stride + skip,
                    fed.out_stride});
      done += bytes;
    }
  }

  // What has been fed from `offset` on, as far as it is one range and up to `most` bytes.
  Range FedAt(Collective& collective, uint64_t offset, uint32_t most) const;

  // The oldest collective is finished up to `cursor`.
  void Advance(const Cursor& cursor, Nanos now);
  // Ends all that is unfinished. From then on Begin and Feed only record the call.
  void Fail(const absl::Status& status, Nanos now);

 private:
  struct Fed {
    uint64_t sequence = 0;
    uint64_t begin = 0;
    uint64_t end = 0;
    const std::byte* in = nullptr;
    std::byte* out = nullptr;
    uint64_t in_stride = 0;
    uint64_t out_stride = 0;
    Request* request = nullptr;
  };

  absl::Status Check(const Signature& signature) const;
  bool IsStriped(const Signature& signature) const;

  const int ranks_;
  const bool of_host_;
  metrics::GroupObserver& observer_;
  base::Queue<Collective> collectives_;
  base::Queue<Fed> ranges_;
  std::array<Signature, 256> finished_;  // By sequence number, round and round.
  uint64_t stripe_from_ = UINT64_MAX;
  bool combines_ = false;
  uint64_t turned_ = 0;
  uint64_t reported_ = 0;
  bool last_was_striped_ = false;
  absl::Status failure_;
};

}  // namespace weft::collnet

#endif  // WEFT_COLLNET_STRAND_BACKLOG_H_
