// Times allreduces piece by piece on clusters that are too large to run, to check the forecast.
//
// The chunks, shares, credits and window are the product's own. The rest is modelled. Each node has
// one link to a switch that never drops; a link carries one piece at a time in each direction, and
// summing takes no time. So it shows what the algorithm allows, given enough cores.
#ifndef WEFT_COLLNET_TESTING_LINK_MODEL_H_
#define WEFT_COLLNET_TESTING_LINK_MODEL_H_

#include <cstddef>
#include <cstdint>

#include "base/clock.h"

namespace weft::collnet {

struct Scenario {
  int ranks = 2;
  int reducers = 0;  // On offer, with links like the ranks'.
  uint32_t link_mbps = 1;
  Nanos latency = 0;  // One way.
  // The least time between two pieces on a link, whatever their size.
  Nanos gap = 0;
  // Each rank makes `calls` allreduces, and keeps up to `depth` of them unfinished.
  uint64_t call_bytes = 4;
  int calls = 1;
  int depth = 1;
};

// The seconds for all the calls, on the slowest rank. The counts in `scenario` are positive, except
// that there may be no reducers.
double Simulate(const Scenario& scenario);

}  // namespace weft::collnet

#endif  // WEFT_COLLNET_TESTING_LINK_MODEL_H_
