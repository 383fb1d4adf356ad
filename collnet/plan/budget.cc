#include "collnet/plan/budget.h"

#include <algorithm>
#include <atomic>

#include "collnet/group_options.h"
#include "collnet/plan/ring_sizes.h"

namespace weft::collnet {
namespace {

// The rest is for the libraries and the counters.
constexpr size_t kBudget = 224 << 20;
// libfabric's tcp keeps this for each loop.
constexpr size_t kBytesPerLoop = 16 << 20;
constexpr size_t kBytesPerConnection = 48 << 10;
// The rings to the other ranks of a host.
constexpr size_t kBytesOnHost = 16 << 20;
// Whatever the ranks take among themselves, reducers may have rings of this much.
constexpr size_t kLeastForShards = 52 << 20;

std::atomic<size_t> claimed{0};

// With as many reducers as give the full gain.
size_t FullBytes(int ranks, int strands) {
  return RankBytes(ranks, strands, GainsFromReducers(ranks) ? size_t{1} * ranks * strands : 0);
}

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

// It keeps each strand's window full.
size_t StagingBytes(int strands) { return std::min(size_t{40}, size_t{6} * (1 + strands)) << 20; }

int MostStrands(int ranks, size_t budget) {
  int strands = 1;
  while (strands < kMaxStrands && FullBytes(ranks, strands + 1) <= std::min(budget, kBudget))
    ++strands;
  return strands;
}

// A process's groups share its loops.
NodeBudget::Claim::Claim(int ranks, int strands, bool two_levels)
    : bytes_(FullBytes(std::max(1, ranks), strands) - strands * kBytesPerLoop +
             (two_levels ? StagingBytes(strands) + kBytesOnHost : 0)) {
  claimed += bytes_;
}

NodeBudget::Claim::~Claim() { claimed -= bytes_; }

size_t NodeBudget::Left(int local_ranks) {
  const size_t part = kBytes / std::max(1, local_ranks);
  return part - std::min(part, claimed.load());
}

size_t MostShards(int ranks, int strands) {
  const size_t rings = RingSizes::For(ranks).bytes_per_reducer_link();
  const size_t left = kBudget - std::min(kBudget, RankBytes(ranks, strands, 0));
  // A user who asks for more strands than fit still gets the reducers' gain.
  const size_t asked = strands > MostStrands(ranks) ? size_t{1} * strands * ranks : 0;
  return std::max({left / (rings + kBytesPerConnection), kLeastForShards / rings, asked});
}

}  // namespace weft::collnet
