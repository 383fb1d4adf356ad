#ifndef WEFT_COLLNET_PLAN_EPOCH_H_
#define WEFT_COLLNET_PLAN_EPOCH_H_

#include <cstdint>
#include <vector>

namespace weft::collnet {

struct ReducerShare {
  uint32_t id = 0;  // Numbered by rank 0, and never reused in a group.
  uint32_t weight = 0;

  bool operator==(const ReducerShare&) const = default;
};

// Who owns how much of an allreduce, as all ranks agreed. It holds from `first_chunk` on, counting
// all chunks that the group has ever cut.
struct Epoch {
  uint32_t number = 0;
  uint64_t first_chunk = 0;
  uint32_t rank_weight = 1;  // Of each rank. The weights are not all 0.
  std::vector<ReducerShare> reducers;
  bool one_host =
      false;  // Every lane between ranks is mapped. The same in all of a group's epochs.
  // What chunks are cut for: the slowest rank's link, or the part of it that one bulk strand has.
  uint32_t link_mbps = 0;
  // If the collectives are stripes, the strands that they are dealt to. Each rank knows this, so it
  // is not sent.
  int strands = 0;
  // Each rank knows these two as well.
  bool reducers_take_terms = true;
  bool paces = false;  // As in Chunk. Release 1's ranks do not.

  void Fields(auto& visit) {
    visit(number, first_chunk, rank_weight, reducers, one_host, link_mbps);
  }
};

}  // namespace weft::collnet

#endif  // WEFT_COLLNET_PLAN_EPOCH_H_
