#include "collnet/plan/shares.h"

#include <algorithm>
#include <numeric>

namespace weft::collnet {
namespace {

// In a large group, chunks are small already. Ranks with a sliver each would double the messages,
// so they own nothing unless that gains this much.
constexpr int kManyRanks = 128;
constexpr double kLeastGain = 1.1;

}  // namespace

Shares Divide(int ranks, double link, std::span<const double> reducers) {
  const double n = ranks;
  const double ring = 2 * (n - 1) / n;
  const double offered = std::accumulate(reducers.begin(), reducers.end(), 0.0);
  const double links = offered / link;
  // Solves passes = ring - moved * (ring - 1) = moved * n / links.
  double moved = ring > 1 ? std::min(1.0, ring * links / (n + (ring - 1) * links)) : 0;
  double passes = ring - moved * (ring - 1);
  if (ranks >= kManyRanks && moved < 1 && n <= kLeastGain * passes * links) {
    moved = 1;
    passes = n / links;
  }

  Shares shares{.rank = (1 - moved) / n, .passes = passes};
  if (moved > 0) shares.gain = ring / shares.passes;
  for (const double reducer : reducers)
    shares.reducers.push_back(moved > 0 ? moved * reducer / offered : 0);
  return shares;
}

}  // namespace weft::collnet
