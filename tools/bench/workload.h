// One collective on one rank's buffers: how to fill them, run it and check the result.
#ifndef WEFT_TOOLS_BENCH_WORKLOAD_H_
#define WEFT_TOOLS_BENCH_WORKLOAD_H_

#include <cstddef>
#include <cstdint>
#include <span>

#include "absl/status/status.h"
#include "base/shape.h"
#include "base/signature.h"
#include "tools/bench/pattern.h"
#include "tools/bench/rank.h"

namespace weft::bench {

constexpr bool Reduces(Kind kind) { return ShapeOf(kind).has_data && ShapeOf(kind).reduces(); }

// How many times a signature's count fits in the larger of a rank's two buffers.
constexpr int Slices(Kind kind, int ranks) { return ShapeOf(kind).sliced() ? ranks : 1; }

class Workload {
 public:
  // `in` and `out` each have room for all slices, and are equal to run in place. They and `rank`
  // must outlive the workload.
  Workload(const Rank& rank, const Signature& signature, std::byte* in, std::byte* out);

  // Writes new inputs, and spoils the output. Ranks must call it equally often.
  absl::Status Prepare();
  absl::Status Run(int64_t iterations);
  // Counts this rank's wrong elements. In place, that is defined only after exactly one iteration.
  absl::StatusOr<uint64_t> CountWrong() const;

  bool in_place() const { return in_place_; }
  // Iterations so far.
  int64_t runs() const { return runs_; }

 private:
  weft_status RunOnce() const;

  weft_comm* comm_;
  int rank_;
  Signature signature_;
  Pattern pattern_;
  bool in_place_;
  std::span<std::byte> in_;
  std::span<std::byte> out_;
  int64_t runs_ = 0;
};

}  // namespace weft::bench

#endif  // WEFT_TOOLS_BENCH_WORKLOAD_H_
