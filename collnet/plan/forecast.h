// What an allreduce will cost, from the hardware alone.
#ifndef WEFT_COLLNET_PLAN_FORECAST_H_
#define WEFT_COLLNET_PLAN_FORECAST_H_

#include <cstdint>

#include "collnet/plan/shares.h"

namespace weft::collnet {

// What one core can receive over TCP, sum and send back. `./dev lab reducer-core` measures it.
inline constexpr uint32_t kTcpMbpsPerCore = 8000;

// The rest of a link carries headers and acknowledgements. This is with jumbo frames.
inline constexpr double kPayloadShare = 0.98;

struct Cluster {
  int nodes = 0;
  double node_mbps = 0;  // All of a node's NICs.
  int reducers = 0;
  double reducer_mbps = 0;
  double reducer_cores = 0;  // 0 if there are enough for the link.
};

struct Forecast {
  double seconds = 0;
  double ring_seconds = 0;
  Shares shares;
  double reducer_capacity_mbps = 0;
  int reducers_for_full_gain = 0;
};

// Counts the links alone, so it holds for messages that take milliseconds or more.
Forecast Predict(const Cluster& cluster, uint64_t bytes);

}  // namespace weft::collnet

#endif  // WEFT_COLLNET_PLAN_FORECAST_H_
