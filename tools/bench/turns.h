#ifndef WEFT_TOOLS_BENCH_TURNS_H_
#define WEFT_TOOLS_BENCH_TURNS_H_

#include <string>

#include "absl/status/statusor.h"
#include "base/fd.h"

namespace weft::bench {

// Lets several benchmarks share a machine batch by batch, so that its moods fall on all alike. A
// referee on a Unix packet socket gives each rank its turn with any packet. The rank ends it with
// the seconds of one iteration, in decimal, or with 0 if it timed nothing.
class Turns {
 public:
  // With no path there is no referee, and it is always this rank's turn.
  static absl::StatusOr<Turns> Join(const std::string& path);

  absl::Status Begin() const;
  absl::Status End(double seconds = 0) const;

 private:
  base::Fd referee_;
};

}  // namespace weft::bench

#endif  // WEFT_TOOLS_BENCH_TURNS_H_
