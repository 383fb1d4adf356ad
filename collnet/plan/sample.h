#ifndef WEFT_COLLNET_PLAN_SAMPLE_H_
#define WEFT_COLLNET_PLAN_SAMPLE_H_

#include <cstdint>
#include <map>

#include "base/clock.h"

namespace weft::collnet {

// What a strand measured of large allreduces, over a short time in one epoch.
struct Sample {
  uint32_t epoch = 0;
  double mbps = 0;  // Of the caller's buffer as it is encoded, while there was work.
  // From issuing a chunk to its result, on average. Owners that had no chunk are left out, or 0.
  Nanos ranks_answer = 0;
  std::map<uint32_t, Nanos> reducers_answer;
};

}  // namespace weft::collnet

#endif  // WEFT_COLLNET_PLAN_SAMPLE_H_
