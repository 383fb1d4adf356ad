#ifndef WEFT_COLLNET_ENGINE_OWNER_H_
#define WEFT_COLLNET_ENGINE_OWNER_H_

#include <cstddef>
#include <cstdint>
#include <vector>

#include "collnet/engine/piece.h"
#include "collnet/kernels/reduce.h"
#include "collnet/plan/plan.h"
#include "transport/channel.h"

namespace weft::collnet {

// The owner's side of a chunk, on a rank or a reducer: wait for the contributions and for room for
// the results, reduce from where the data lies into where it goes, then release and send.
//
// One chunk at a time: Gather until it returns true, Reduce over all its bytes, then Finish.
class Owner {
 public:
  static constexpr int kNobody = -1;

  // One channel per rank, null for this rank itself. They must outlive the owner.
  // `results_held` says that rank 0 keeps each result's slot until all ranks have the result, as it
  // does a reducer's. Its record is then the only copy, and the others' are sent from there.
  explicit Owner(const std::vector<transport::Channel*>& channels, bool results_held = false);

  // Uses the chunk's size, contributor and whether it is scattered.
  bool Gather(const PieceHeader& header, const Chunk& chunk);
  // `own_in` and `own_out` are this rank's buffers at `offset`, or null where it takes no part.
  void Reduce(size_t offset, size_t bytes, const std::byte* own_in, std::byte* own_out,
              Stores stores);
  // False if a peer took back memory that was read. Nothing is sent then, or ever again.
  bool Finish();

  // After a Gather that failed: whose contribution is missing, and whether another is in its place.
  int missing() const { return gathered_ < std::ssize(seats_) ? gathered_ : kNobody; }
  bool found_stray() const { return found_stray_; }

 private:
  struct Seat {
    transport::Channel* channel = nullptr;
    const std::byte* in = nullptr;  // Null if it does not contribute.
    std::byte* out = nullptr;       // Null if no result is written for it.
    std::byte* result = nullptr;    // The record.
    bool in_lent = false;
    bool out_lent = false;
  };

  bool TakeContribution(Seat& seat);
  bool ReserveResult(Seat& seat) const;
  size_t ResultBytes(const Seat& seat) const;

  const bool results_held_;
  std::vector<Seat> seats_;
  std::vector<const std::byte*> inputs_;
  std::vector<std::byte*> outputs_;
  PieceHeader header_;
  Chunk chunk_;
  bool started_ = false;
  int gathered_ = 0;  // Seats before this one are ready.
  bool counted_taken_ = false;
  bool found_stray_ = false;
  bool halted_ = false;
};

}  // namespace weft::collnet

#endif  // WEFT_COLLNET_ENGINE_OWNER_H_
