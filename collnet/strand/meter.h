#ifndef WEFT_COLLNET_STRAND_METER_H_
#define WEFT_COLLNET_STRAND_METER_H_

#include <cstdint>
#include <map>
#include <optional>
#include <utility>

#include "base/clock.h"
#include "collnet/plan/sample.h"
#include "collnet/strand/flights.h"

namespace weft::collnet {

// Measures a strand's rate, and how long each owner takes to answer. A result needs every rank's
// contribution, so what one rank sees holds for its group. Only timed flights count.
class Meter {
 public:
  explicit Meter(int ranks) : ranks_(ranks) {}

  void Answered(const Flight& flight, Nanos now);
  void Retired(const Flight& flight);
  // Once there has been enough work since the last.
  std::optional<Sample> Take() { return std::exchange(sample_, std::nullopt); }

 private:
  struct Sum {
    Nanos total = 0;
    int count = 0;
  };

  void Close();
  void Restart();

  const int ranks_;
  uint32_t epoch_ = 0;
  Nanos last_answer_ = 0;
  uint64_t answered_collectives_ = 0;
  Nanos busy_ = 0;
  uint64_t bytes_ = 0;
  std::optional<Sample> sample_;
  std::map<int, Sum> answers_;  // By Chunk::owner, with all ranks as 0.
};

}  // namespace weft::collnet

#endif  // WEFT_COLLNET_STRAND_METER_H_
