#include "collnet/plan/forecast.h"

#include <algorithm>
#include <cmath>
#include <vector>

namespace weft::collnet {
Forecast Predict(const Cluster& cluster, uint64_t bytes) {
  double capacity = cluster.reducer_mbps;
  if (cluster.reducer_cores > 0) {
    capacity = std::min(capacity, cluster.reducer_cores * kTcpMbpsPerCore);
  }
  const Shares shares =
      Divide(cluster.nodes, cluster.node_mbps, std::vector<double>(cluster.reducers, capacity));
  const double pass = static_cast<double>(bytes) * 8 / (cluster.node_mbps * 1e6 * kPayloadShare);
  const double needed = cluster.nodes > 2 ? cluster.nodes * cluster.node_mbps / capacity : 0;
  return {.seconds = shares.passes * pass,
          .ring_seconds = shares.passes * shares.gain * pass,
          .shares = shares,
          .reducer_capacity_mbps = capacity,
          .reducers_for_full_gain = static_cast<int>(std::ceil(std::min(needed, 1e9)))};
}

}  // namespace weft::collnet
