#include "collnet/link_probe.h"

#include <algorithm>
#include <cstdint>
#include <random>
#include <vector>

#include "base/clock.h"
#include "base/process.h"
#include "base/status.h"
#include "collnet/plan/forecast.h"

namespace weft::collnet {
namespace {

// Rounds grow until one takes this long, so that a slow link is not kept busy for seconds.
constexpr Nanos kEnough = 15 * kMillisecond;
constexpr uint64_t kFirstBytes = 1 << 20;
constexpr uint64_t kMostBytes = 64 << 20;
// The first long round also opens windows and touches pages.
constexpr int kLongRounds = 2;

}  // namespace

absl::StatusOr<double> ProbeLink(Communicator& communicator, int rank, int size, bool wanted) {
  const int senders = size - 1;
  std::mt19937_64 random(base::RandomWord());
  std::vector<uint64_t> buffer;
  double best = 0;
  int long_rounds = 0;
  for (uint64_t next = wanted ? kFirstBytes : 0;;) {
    // Rank 0 says how much it wants in all. The buffer is ready for it before the clock starts.
    WEFT_RETURN_IF_ERROR(communicator.Run(
        {.kind = Kind::kBroadcast, .root = 0, .count = sizeof(next)}, &next, &next));
    if (next == 0) return best;
    // Noise, which no codec shrinks.
    while (buffer.size() < std::min(next, kMostBytes) / senders / sizeof(buffer[0]))
      buffer.push_back(random());
    WEFT_RETURN_IF_ERROR(communicator.Run({}, nullptr, nullptr));

    const Nanos start = base::Now();
    WEFT_RETURN_IF_ERROR(communicator.Run({.kind = Kind::kReduceScatter,
                                           .type = DataType::kUint64,
                                           .root = 0,
                                           .count = buffer.size()},
                                          buffer.data(), buffer.data()));
    if (rank != 0) continue;
    const Nanos took = base::Now() - start;
    const auto bits = static_cast<double>(64 * buffer.size() * senders);
    // A short round may fit in a shaper's burst.
    if (took < kEnough && next < kMostBytes) {
      next *= 4;
      continue;
    }
    best = std::max(best, bits * kMicrosecond / static_cast<double>(took) / kPayloadShare);
    if (++long_rounds == kLongRounds) next = 0;
  }
}

}  // namespace weft::collnet
