// How many strands and shards a group can have, if each rank is to stay under 256 MiB.
#ifndef WEFT_COLLNET_PLAN_BUDGET_H_
#define WEFT_COLLNET_PLAN_BUDGET_H_

#include <cstddef>

namespace weft::collnet {

// What a rank holds for a group: its loops, rings and connections.
size_t RankBytes(int ranks, int strands, size_t shards);

// It leaves each strand room for a shard on as many reducers as there are ranks.
int MostStrands(int ranks);
// Of all strands together.
size_t MostShards(int ranks, int strands);

}  // namespace weft::collnet

#endif  // WEFT_COLLNET_PLAN_BUDGET_H_
