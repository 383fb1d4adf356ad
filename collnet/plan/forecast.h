// What an allreduce will cost, from the hardware alone. `weftctl plan`, the figures for large
// clusters in the docs and WEFT_COLLNET=auto all go by it.
//
// It takes the group's real shares and chunks, works out how long each resource would need if it
// were the only one, and lets the slowest decide.
#ifndef WEFT_COLLNET_PLAN_FORECAST_H_
#define WEFT_COLLNET_PLAN_FORECAST_H_

#include <cstdint>

#include "base/clock.h"
#include "collnet/plan/epoch.h"
#include "collnet/plan/shares.h"
#include "collnet/plan/shrinkage.h"

namespace weft::collnet {

// What one core can receive over TCP, sum and send back. `./dev lab reducer-core` measures it.
inline constexpr uint32_t kTcpMbpsPerCore = 12000;

// The rest of a link carries headers and acknowledgements. This is with jumbo frames.
inline constexpr double kPayloadShare = 0.98;
inline constexpr Nanos kLatency = 10 * kMicrosecond;  // One way.
// The least time between two pieces on a link, whatever their size.
inline constexpr Nanos kPieceGap = 200;
// NCCL keeps this many calls unfinished.
inline constexpr int kCallsInFlight = 8;

struct Cluster {
  int nodes = 0;
  double node_mbps = 0;  // All of a node's NICs.
  int reducers = 0;
  double reducer_mbps = 0;

  // On TCP, cores carry the bytes. In each of these, 0 means that they are no limit.
  double reducer_cores = 0;
  int strands = 0;
  int net_threads = 0;      // What a node gives NCCL's ring.
  double shared_cores = 0;  // If nodes and reducers compete for cores: all that they have.
  double core_mbps = kTcpMbpsPerCore;

  Compression compression = Compression::kOff;
  DataKind data = DataKind::kRandom;
};

enum class Limit : uint8_t {
  kNodeLinks,  // The full gain.
  kReducerLinks,
  kReducerCores,
  kShards,  // A rank's memory allows no more.
  kNodeCores,
  kSharedCores,
  kPieces,    // Chunks are so small that their number counts, not their bytes.
  kInFlight,  // The calls in flight do not cover a round trip.
};

const char* Name(Limit limit);
// Reads on from "The limit is".
const char* Advice(Limit limit);

struct Forecast {
  double seconds = 0;
  double ring_seconds = 0;  // On the same links and cores, with no latency, and never as int8.
  Limit limit = Limit::kNodeLinks;
  Shares shares;
  Epoch epoch;  // With one owner for each reducer that the group takes.
  double reducer_capacity_mbps = 0;
  int reducers_for_full_gain = 0;
  int reducer_cores_for_full_gain = 0;  // In all, on TCP.

  double gain() const { return ring_seconds / seconds; }
};

// `bytes` go in one call, or if `call_bytes` is not 0, in calls of that size as NCCL makes them.
Forecast Predict(const Cluster& cluster, uint64_t bytes, uint64_t call_bytes = 0);

}  // namespace weft::collnet

#endif  // WEFT_COLLNET_PLAN_FORECAST_H_
