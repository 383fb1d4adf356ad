// One collective on one rank's buffers: how to fill them, run it and check the result.
#ifndef WEFT_TOOLS_BENCH_WORKLOAD_H_
#define WEFT_TOOLS_BENCH_WORKLOAD_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "base/shape.h"
#include "base/signature.h"
#include "tools/bench/data.h"
#include "tools/bench/pattern.h"
#include "tools/bench/rank.h"

namespace weft::bench {

constexpr bool Reduces(Kind kind) { return ShapeOf(kind).has_data && ShapeOf(kind).reduces(); }

// How many times a signature's count fits in the larger of a rank's two buffers.
constexpr int Slices(Kind kind, int ranks) { return ShapeOf(kind).sliced() ? ranks : 1; }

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
  Workload(const Rank& rank, const Signature& signature, Data data, std::byte* in, std::byte* out);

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
  uint64_t CountWrongCopies(std::span<const std::byte> out) const;

  weft_comm* comm_;
  int rank_;
  Signature signature_;
  Data data_;
  Pattern pattern_;
  bool rounded_;
  bool in_place_;
  std::span<std::byte> in_;
  std::span<std::byte> out_;
  int64_t runs_ = 0;
};

}  // namespace weft::bench

#endif  // WEFT_TOOLS_BENCH_WORKLOAD_H_
