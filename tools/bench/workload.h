// One collective on one rank's buffers: how to fill them, run it and check the result.
#ifndef WEFT_TOOLS_BENCH_WORKLOAD_H_
#define WEFT_TOOLS_BENCH_WORKLOAD_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "tools/bench/call.h"
#include "tools/bench/data.h"
#include "tools/bench/pattern.h"
#include "tools/bench/rank.h"

namespace weft::bench {

// The most that a result may err under int8, over the exact one's norm.
inline constexpr double kMaxInt8Error = 0.02;

// What one rank found in its result.
struct Findings {
  uint64_t wrong = 0;  // Elements.
  // Over the exact result's norm, if int8 applies. Any other result must be exact.
  std::optional<double> error;
};

class Workload {
 public:
  // `in` and `out` each have room for all slices, and are equal to run in place. They and `rank`
  // must outlive the workload.
  Workload(const Rank& rank, const Call& call, Data data, std::byte* in, std::byte* out);

  // Writes new inputs, and spoils the output. Ranks must call it equally often.
  absl::Status Prepare();
  absl::Status Run(int64_t iterations);
  // In place, the result is defined only after exactly one iteration.
  absl::StatusOr<Findings> Check() const;

  bool in_place() const { return in_place_; }
  // Iterations so far.
  int64_t runs() const { return runs_; }

 private:
  weft_status RunOnce() const;
  weft_status SendAndReceive() const;
  Findings CheckReduction(std::span<const std::byte> out) const;
  uint64_t CountWrongCopies(std::span<const std::byte> out) const;

  int next() const { return (rank_ + 1) % call_.ranks; }
  int previous() const { return (rank_ + call_.ranks - 1) % call_.ranks; }

  weft_comm* comm_;
  int rank_;
  Call call_;
  Data data_;
  Pattern pattern_;
  bool rounded_;
  bool in_place_;
  std::span<std::byte> in_;
  std::span<std::byte> out_;
  // Elements for each rank, and from each.
  std::vector<size_t> in_counts_;
  std::vector<size_t> out_counts_;
  int64_t runs_ = 0;
};

}  // namespace weft::bench

#endif  // WEFT_TOOLS_BENCH_WORKLOAD_H_
