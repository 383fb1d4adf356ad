#include "tools/bench/measure.h"

#include <algorithm>
#include <cmath>
#include <ctime>
#include <vector>

#include "base/status.h"

namespace weft::bench {
namespace {

struct Batch {
  double seconds;      // Of the slowest rank.
  double cpu_seconds;  // Of this rank.
};

double Seconds(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return static_cast<double>(time.tv_sec) + 1e-9 * static_cast<double>(time.tv_nsec);
}

absl::StatusOr<Batch> RunBatch(const Rank& rank, Workload& workload, int64_t iterations) {
  WEFT_RETURN_IF_ERROR(ToStatus(weft_barrier(rank.comm())));
  const double cpu_start = Seconds(CLOCK_PROCESS_CPUTIME_ID);
  const double start = Seconds(CLOCK_MONOTONIC);
  WEFT_RETURN_IF_ERROR(workload.Run(iterations));
  const double elapsed = Seconds(CLOCK_MONOTONIC) - start;
  const double cpu_seconds = Seconds(CLOCK_PROCESS_CPUTIME_ID) - cpu_start;
  WEFT_ASSIGN_OR_RETURN(const double slowest, rank.Max(elapsed));
  return Batch{.seconds = slowest, .cpu_seconds = cpu_seconds};
}

// Grows a trial batch until it is long enough to scale up to `seconds`.
absl::StatusOr<int64_t> IterationsFor(double seconds, const Rank& rank, Workload& workload) {
  for (int64_t trial = 1;; trial *= 4) {
    WEFT_ASSIGN_OR_RETURN(const Batch batch, RunBatch(rank, workload, trial));
    if (batch.seconds >= seconds / 8) {
      return static_cast<int64_t>(std::ceil(static_cast<double>(trial) * seconds / batch.seconds));
    }
  }
}

}  // namespace

absl::StatusOr<Measurement> Measure(const Rank& rank, const Options& options, const Turns& turns,
                                    Workload& workload) {
  WEFT_RETURN_IF_ERROR(turns.Begin());
  Findings first;
  if (options.check) {
    WEFT_RETURN_IF_ERROR(workload.Prepare());
    WEFT_RETURN_IF_ERROR(workload.Run(1));
    WEFT_ASSIGN_OR_RETURN(first, workload.Check());
  }
  WEFT_RETURN_IF_ERROR(workload.Prepare());
  WEFT_RETURN_IF_ERROR(workload.Run(options.warmups));
  int64_t iterations = options.iterations;
  if (options.batch_seconds > 0) {
    WEFT_ASSIGN_OR_RETURN(iterations, IterationsFor(options.batch_seconds, rank, workload));
  }
  WEFT_RETURN_IF_ERROR(turns.End());

  std::vector<double> times;
  double cpu_seconds = 0;
  for (int i = 0; i < options.batches; ++i) {
    WEFT_RETURN_IF_ERROR(turns.Begin());
    WEFT_ASSIGN_OR_RETURN(const Batch batch, RunBatch(rank, workload, iterations));
    WEFT_RETURN_IF_ERROR(ToStatus(weft_step(rank.comm())));
    times.push_back(batch.seconds / static_cast<double>(iterations));
    cpu_seconds += batch.cpu_seconds / static_cast<double>(iterations) / options.batches;
    WEFT_RETURN_IF_ERROR(turns.End(times.back()));
  }

  WEFT_RETURN_IF_ERROR(turns.Begin());
  std::ranges::sort(times);
  Measurement result{.seconds = (times[(times.size() - 1) / 2] + times[times.size() / 2]) / 2,
                     .min_seconds = times.front(),
                     .max_seconds = times.back(),
                     .runs = workload.runs()};
  WEFT_ASSIGN_OR_RETURN(result.cpu_seconds, rank.Sum(cpu_seconds));
  if (options.check) {
    Findings later;
    if (!workload.in_place()) {
      WEFT_ASSIGN_OR_RETURN(later, workload.Check());
    }
    const uint64_t wrong = first.wrong + later.wrong;
    WEFT_ASSIGN_OR_RETURN(const double total, rank.Sum(static_cast<double>(wrong)));
    // A library that gets sums wrong may get this one wrong too.
    result.wrong = std::max(wrong, static_cast<uint64_t>(total));
    if (first.error) {
      WEFT_ASSIGN_OR_RETURN(const double worst,
                            rank.Max(std::max(*first.error, later.error.value_or(0))));
      result.error = worst;
    }
  }
  WEFT_RETURN_IF_ERROR(turns.End());
  return result;
}

}  // namespace weft::bench
