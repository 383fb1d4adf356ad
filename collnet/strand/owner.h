#ifndef WEFT_COLLNET_STRAND_OWNER_H_
#define WEFT_COLLNET_STRAND_OWNER_H_

#include <cstddef>
#include <vector>

#include "collnet/kernels/reduce.h"
#include "collnet/plan/plan.h"
#include "collnet/strand/contributions.h"
#include "collnet/wire/piece.h"
#include "transport/channel/channel.h"

namespace weft::collnet {

inline constexpr int kNobody = -1;

// The owner's side of a chunk, on a rank or a reducer: wait for the contributions and for room for
// the results, reduce from where the data lies into where it goes, then release and send.
//
// One chunk at a time: Gather until it returns true, Reduce over all its bytes, then Finish.
class Owner {
 public:
  // One channel per rank, null for this rank itself. They must outlive the owner.
  // `results_held` says that rank 0 keeps each result's slot until all ranks have the result, as it
  // does a reducer's. Its record is then the only copy, and the others' are sent from there.
  explicit Owner(const std::vector<transport::Channel*>& channels, bool results_held = false);

  // Uses the chunk's size, contributor and whether it is scattered.
  bool Gather(const PieceHeader& header, const Chunk& chunk);
  // `own_in` and `own_out` are this rank's buffers at `offset`. `own_out` is null if it gets no
  // result, and `own_in` is not read if it does not contribute.
  void Reduce(size_t offset, size_t bytes, const std::byte* own_in, std::byte* own_out,
              Stores stores);
  // False if a peer took back memory that was read. Nothing is sent then, or ever again.
  bool Finish();

  // After a Gather that failed: whose contribution is missing, and whether another is in its place.
  int missing() const { return !contributions_.complete() ? contributions_.next() : kNobody; }
  bool found_stray() const { return contributions_.found_stray(); }

 private:
  struct Peer {
    transport::Channel* channel = nullptr;
    bool contributed = false;
    std::byte* out = nullptr;     // Null if no result is written for it.
    std::byte* result = nullptr;  // The record.
    bool in_lent = false;
    bool out_lent = false;
  };

  bool TakeContribution(Peer& peer);
  bool ReserveResult(Peer& peer) const;
  size_t ResultBytes(const Peer& peer) const;

  const bool results_held_;
  std::vector<Peer> peers_;
  Contributions contributions_;
  std::vector<std::byte*> outputs_;
  PieceHeader header_;
  Chunk chunk_;
  bool started_ = false;
  bool counted_taken_ = false;
  bool halted_ = false;
};

}  // namespace weft::collnet

#endif  // WEFT_COLLNET_STRAND_OWNER_H_
