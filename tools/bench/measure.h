// Times and checks one workload.
//
// A checked iteration comes first, then the warm-up, then the batches. Each batch starts at a
// barrier, takes as long as its slowest rank, and counts as one training step. Out of place, what
// the timed iterations wrote is checked too. What precedes the batches is one turn, each batch is
// one, and so is what follows.
#ifndef WEFT_TOOLS_BENCH_MEASURE_H_
#define WEFT_TOOLS_BENCH_MEASURE_H_

#include <cstdint>
#include <optional>

#include "absl/status/statusor.h"
#include "tools/bench/options.h"
#include "tools/bench/rank.h"
#include "tools/bench/turns.h"
#include "tools/bench/workload.h"

namespace weft::bench {

// The same on every rank.
struct Measurement {
  // For one iteration: the median batch, and the extremes.
  double seconds = 0;
  double min_seconds = 0;
  double max_seconds = 0;
  // For one timed iteration, over all threads of all ranks.
  double cpu_seconds = 0;
  // How often the collective ran, timed or not.
  int64_t runs = 0;
  // Elements, over all ranks. Empty if not checked.
  std::optional<uint64_t> wrong;
  // The worst rank's, over the exact result's norm. Empty unless int8 applies and it is checked.
  std::optional<double> error;
};

// A collective: every rank calls it with the same options.
absl::StatusOr<Measurement> Measure(const Rank& rank, const Options& options, const Turns& turns,
                                    Workload& workload);

}  // namespace weft::bench

#endif  // WEFT_TOOLS_BENCH_MEASURE_H_
