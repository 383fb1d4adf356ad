// How many strands and shards a group can have, if each rank is to stay under 256 MiB.
#ifndef WEFT_COLLNET_PLAN_BUDGET_H_
#define WEFT_COLLNET_PLAN_BUDGET_H_

#include <cstddef>
#include <cstdint>
#include <utility>

namespace weft::collnet {

// What a rank holds for a group: its loops, rings and connections.
size_t RankBytes(int ranks, int strands, size_t shards);
// In a group of two levels, also what it may keep of the stripes that it carries on that many
// strands.
size_t StagingBytes(int strands);

// It leaves each strand room for a shard on as many reducers as there are ranks.
int MostStrands(int ranks, size_t budget = SIZE_MAX);
// Of all strands together.
size_t MostShards(int ranks, int strands);

// What all the groups of all the ranks of a node may take together. Each process has an equal part,
// and a group that finds it spent gets fewer strands, down to the one that it needs. Thread-safe.
class NodeBudget {
 public:
  // Counts a group as spent, for as long as it lives.
  class Claim {
   public:
    Claim() = default;
    Claim(int ranks, int strands, bool two_levels = false);
    Claim& operator=(Claim&& other) noexcept {
      std::swap(bytes_, other.bytes_);
      return *this;
    }
    ~Claim();

   private:
    size_t bytes_ = 0;
  };

  static constexpr size_t kBytes = size_t{4} << 30;

  // Of this process's part.
  static size_t Left(int local_ranks);
};

}  // namespace weft::collnet

#endif  // WEFT_COLLNET_PLAN_BUDGET_H_
