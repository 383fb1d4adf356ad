#include "collnet/plan/budget.h"

#include <algorithm>

#include "collnet/group_options.h"
#include "collnet/plan/ring_sizes.h"

namespace weft::collnet {
namespace {

// The rest is for the libraries and the counters.
constexpr size_t kBudget = 224 << 20;
// libfabric's tcp keeps this for each loop.
constexpr size_t kBytesPerLoop = 16 << 20;
constexpr size_t kBytesPerConnection = 48 << 10;
// Whatever the ranks take among themselves, reducers may have rings of this much.
constexpr size_t kLeastForShards = 52 << 20;

}  // namespace

size_t RankBytes(int ranks, int strands, size_t shards) {
  const RingSizes own = RingSizes::For(ranks);
  const auto mesh = [&](RingSizes sizes) {
    return (ranks - 1) * (sizes.bytes_per_peer() + kBytesPerConnection);
  };
  return strands * kBytesPerLoop + mesh(own) +
         (strands > 1 ? strands * mesh(own.OfStrand(ranks, strands)) : 0) +
         shards * (own.bytes_per_reducer_link() + kBytesPerConnection);
}

int MostStrands(int ranks) {
  const size_t reducers = ranks > 2 ? ranks : 0;
  int strands = 1;
  while (strands < kMaxStrands &&
         RankBytes(ranks, strands + 1, reducers * (strands + 1)) <= kBudget)
    ++strands;
  return strands;
}

size_t MostShards(int ranks, int strands) {
  const size_t rings = RingSizes::For(ranks).bytes_per_reducer_link();
  const size_t left = kBudget - std::min(kBudget, RankBytes(ranks, strands, 0));
  // A user who asks for more strands than fit still gets the reducers' gain.
  const size_t asked = strands > MostStrands(ranks) ? size_t{1} * strands * ranks : 0;
  return std::max({left / (rings + kBytesPerConnection), kLeastForShards / rings, asked});
}

}  // namespace weft::collnet
