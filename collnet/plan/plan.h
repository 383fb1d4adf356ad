// Every collective is one algorithm. Its bytes are cut into *chunks*, and each chunk has an
// *owner*. Its contributors send the owner their *contributions*; the owner reduces them and sends
// the *result* to its recipients. base/shape.h says who those are for each kind. In a small
// allreduce every rank owns a copy of the chunk, and sends no result.
//
// An allreduce's owners sit on a *wheel* that turns with the group's running byte count, each with
// an arc in proportion to its weight, so a stream of small calls meets the shares too. A barrier is
// an allreduce of no bytes. So is any empty collective, and one with a root starts with one: no
// rank can then finish a collective without word from all the others.
#ifndef WEFT_COLLNET_PLAN_PLAN_H_
#define WEFT_COLLNET_PLAN_PLAN_H_

#include <cstdint>
#include <vector>

#include "base/signature.h"
#include "collnet/plan/epoch.h"
#include "collnet/plan/placement.h"
#include "collnet/plan/ring_sizes.h"

namespace weft::collnet {

inline constexpr int32_t kEveryone = -1;
// Up to here, one hop with everyone writing to everyone beats two hops through an owner.
inline constexpr int kMaxDirectRanks = 8;
// Below this a reducer saves less link time than its extra wake-ups cost.
inline constexpr uint64_t kMinReducerBytes = 8 << 10;

struct Chunk {
  uint64_t offset = 0;  // In the buffer, or in the slice.
  uint32_t bytes = 0;
  int32_t slice = 0;
  int32_t owner = kEveryone;  // Past the last rank: that many more than a reducer's id.
  int32_t contributor = kEveryone;
  bool scattered = false;  // Only the owner gets the result.
  bool apart = false;      // The owner keeps each contribution as it is.
  // A contributor that gets no result waits until the owner has taken its piece. Otherwise no
  // window would hold it back, and its flows would drift apart.
  bool paced = false;
  int32_t recipient = kEveryone;
  // Bytes in flight below which some owner would stand idle.
  uint32_t round = 0;

  bool HasContributor(int rank) const { return contributor == kEveryone || contributor == rank; }
  // Whether the owner sends the result to that rank, which is another.
  bool GoesTo(int rank) const {
    return !scattered && contributor != rank && (recipient == kEveryone || recipient == rank);
  }
  bool operator==(const Chunk&) const = default;
};

// How far a collective has been cut. It means the same under every epoch.
struct Cursor {
  uint64_t offset = 0;  // All bytes before it have been cut, in every slice.
  int32_t step = 0;
  bool done = false;
};

// A pure function from a signature to its chunks. Every rank computes the same.
class Plan {
 public:
  // With a `placement`, which must outlive the plan, its ranks are hosts. Roots and slices are
  // still those of the whole group.
  Plan(int ranks, RingSizes ring_sizes, Epoch epoch, const Placement* placement = nullptr);

  const Epoch& epoch() const { return epoch_; }

  // The chunk at `cursor`, which it advances. `turned` is the sum of Turn() over all earlier
  // collectives.
  Chunk Next(const Signature& signature, uint64_t turned, Cursor& cursor) const;
  static uint64_t Turn(const Signature& signature) {
    return (signature.bytes() + kLine - 1) / kLine * kLine;
  }
  // Whether an allreduce of this size is one small chunk that everyone owns.
  bool IsSmall(uint64_t bytes) const { return bytes < small_limit_; }

 private:
  // Chunks start on whole elements of any type, and on cache lines.
  static constexpr uint64_t kLine = 64;

  bool IsDirect(uint64_t bytes) const;
  Chunk OfAllreduce(uint64_t bytes, uint64_t turned, uint64_t offset, uint64_t grain) const;
  Chunk OnWheel(uint64_t bytes, uint64_t turned, uint64_t offset, uint64_t grain) const;
  int32_t Relay(int32_t root, uint64_t bytes, uint64_t turned, uint64_t offset) const;
  int32_t MemberOf(int32_t rank) const {
    return placement_ != nullptr ? placement_->HostOf(rank) : rank;
  }
  Chunk Plain(uint64_t bytes, uint64_t offset) const;

  int ranks_;
  const Placement* placement_;
  uint32_t max_chunk_;
  Epoch epoch_;
  uint32_t link_chunk_ = 0;  // The largest chunk that suits the links.
  uint32_t max_arc_ = 0;     // The longest that the average arc gets, in mid-message.
  uint64_t small_limit_ = 0;
  std::vector<uint64_t> arc_ends_;  // Running weight, over `owners_`.
  std::vector<int32_t> owners_;
};

}  // namespace weft::collnet

#endif  // WEFT_COLLNET_PLAN_PLAN_H_
