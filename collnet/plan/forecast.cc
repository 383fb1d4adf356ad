#include "collnet/plan/forecast.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>
#include <vector>

#include "collnet/plan/budget.h"
#include "collnet/plan/plan.h"
#include "collnet/plan/stripes.h"
#include "collnet/wire/piece.h"

namespace weft::collnet {
namespace {

// On TCP, sending a piece and receiving one cost a core as much as this many more bytes would.
constexpr double kBytesPerPiece = 12 << 10;
// What kTcpMbpsPerCore was measured with.
constexpr double kMeasuredChunk = 256 << 10;
// A rank's own data is not in its cache, and it copies each result once more. NCCL's ring over the
// net has no such copy, and the GPU sums.
constexpr double kRankCost = 1.5;
constexpr double kNetCost = 1.3;
// Encoding a byte and decoding one, beside sending one and receiving one.
constexpr double kCodecCost = 0.35;
// Under NCCL, its proxy and the trainer that waits for the GPU each keep a core busy.
constexpr double kNcclCoresPerNode = 2;

struct LimitText {
  const char* name;
  const char* advice;
};

// By Limit.
constexpr auto kLimits = std::to_array<LimitText>({
    {"node_links", "the nodes' links, so nothing more is to be had"},
    {"reducer_links", "the reducers' links: add reducers, or give them faster links"},
    {"reducer_cores", "the reducers' cores: give them more, or add reducers"},
    {"shards", "the reducer threads that one group can use, which its ranks' memory caps"},
    {"node_cores", "the nodes' threads: give the ranks more cores, or raise WEFT_STRANDS"},
    {"shared_cores", "the cores that nodes and reducers share: give reducers hosts of their own"},
    {"pieces", "the number of pieces, since a group of this size has small chunks"},
    {"in_flight", "the calls in flight, which do not cover a round trip: raise NCCL_MIN_NCHANNELS"},
});

double Seconds(Nanos span) { return static_cast<double>(span) / kSecond; }
double SecondsPerByte(double mbps) { return 8 / (mbps * 1e6); }
int Count(double value) { return static_cast<int>(std::ceil(std::min(value, 1e9))); }

// The average piece.
struct Pieces {
  double bytes = 0;
  double seconds = 0;       // On a node's link.
  double wire_seconds = 0;  // Of that, what its bytes need.
  bool direct = false;      // Every rank sends it to every other.
};

Pieces SamplePieces(const Cluster& cluster, const Epoch& epoch, uint64_t call_bytes) {
  constexpr uint64_t kEnough = 64 << 20;
  RingSizes sizes = RingSizes::For(cluster.nodes);
  uint64_t bytes = std::clamp<uint64_t>(call_bytes, 1, kEnough);
  Epoch cut = epoch;
  if (cluster.strands > 1 && bytes >= kLeastStripedBytes) {
    sizes = sizes.OfStrand(cluster.nodes, cluster.strands);
    bytes = Stripes(cluster.strands).Next(bytes, 0).bytes;
    cut.strands = 1;  // Its link is the whole of a node's already.
  }
  const Plan plan(cluster.nodes, sizes, cut);
  const Signature signature{.kind = Kind::kAllreduce, .type = DataType::kUint8, .count = bytes};
  Pieces sum;
  int count = 0;
  for (uint64_t turned = 0; turned < kEnough && count < 4096; turned += Plan::Turn(signature)) {
    for (Cursor cursor; !cursor.done; ++count) {
      const Chunk chunk = plan.Next(signature, turned, cursor);
      const double wire = static_cast<double>(ResultFootprint(chunk.bytes)) *
                          SecondsPerByte(cluster.node_mbps * kPayloadShare);
      sum.bytes += chunk.bytes;
      sum.seconds += std::max(wire, Seconds(kPieceGap));
      sum.wire_seconds += wire;
      sum.direct = chunk.owner == kEveryone;
    }
  }
  return {sum.bytes / count, sum.seconds / count, sum.wire_seconds / count, sum.direct};
}

// Fills in the shares and the epoch, and names what keeps them from the full gain.
void Lease(const Cluster& cluster, Forecast& forecast) {
  const size_t shards = MostShards(cluster.nodes, std::max(1, cluster.strands));
  const size_t reducers = std::min<size_t>(cluster.reducers, shards / std::max(1, cluster.strands));
  double capacity = cluster.reducer_mbps;
  forecast.limit =
      std::cmp_less(reducers, cluster.reducers) ? Limit::kShards : Limit::kReducerLinks;
  if (cluster.reducer_cores > 0) {
    const size_t strands = std::max(1, cluster.strands);
    const size_t threads = shards / std::max<size_t>(1, reducers) / strands * strands;
    const double cores = std::min(cluster.reducer_cores, static_cast<double>(threads));
    if (cores * cluster.core_mbps < capacity) {
      capacity = cores * cluster.core_mbps;
      forecast.limit = cores < cluster.reducer_cores ? Limit::kShards : Limit::kReducerCores;
    }
  }
  forecast.reducer_capacity_mbps = capacity;
  forecast.shares = Divide(cluster.nodes, cluster.node_mbps, std::vector(reducers, capacity));
  if (cluster.nodes == 2 || forecast.shares.passes < 1.001) forecast.limit = Limit::kNodeLinks;
  forecast.epoch = {.rank_weight = Weight(forecast.shares.rank),
                    .link_mbps = static_cast<uint32_t>(std::min(cluster.node_mbps, 1e9))};
  for (uint32_t id = 0; id < reducers; ++id)
    forecast.epoch.reducers.push_back({id, Weight(forecast.shares.reducers[id])});
  if (cluster.nodes > 2) {
    forecast.reducers_for_full_gain = Count(cluster.nodes * cluster.node_mbps / capacity);
    forecast.reducer_cores_for_full_gain =
        Count(cluster.nodes * cluster.node_mbps / cluster.core_mbps);
  }
}

// The cycles for a byte of the data, beside those that `cost` gives for one that goes raw.
double CodedCost(double cost, double ratio) { return ratio > 1 ? cost / ratio + kCodecCost : cost; }

double RingSeconds(const Cluster& cluster, double shared_cores, double bytes, double ratio) {
  const double raw = bytes * 2 * (cluster.nodes - 1) / cluster.nodes;
  const double moved = raw / ratio;
  const double cpu = raw * CodedCost(kNetCost, ratio) * SecondsPerByte(cluster.core_mbps);
  return std::max({moved * SecondsPerByte(cluster.node_mbps * kPayloadShare),
                   cluster.net_threads > 0 ? cpu / cluster.net_threads : 0,
                   shared_cores > 0 ? cpu * cluster.nodes / shared_cores : 0});
}

Forecast PredictWith(const Cluster& cluster, uint64_t bytes, uint64_t call_bytes,
                     Shrinkage shrinkage) {
  const double total = std::max<double>(1, static_cast<double>(bytes));
  const double nodes = cluster.nodes;
  // Threads that compete for too few cores get a part of them each.
  const double shared_cores =
      std::max(cluster.shared_cores - (call_bytes > 0 ? kNcclCoresPerNode * nodes : 0),
               cluster.shared_cores / 2);
  const double ring_ratio =
      ShrinkageOf(cluster.data, std::min(cluster.compression, Compression::kLossless),
                  cluster.nodes)
          .results;
  Forecast forecast{.ring_seconds =
                        std::min(RingSeconds(cluster, shared_cores, total, 1),
                                 RingSeconds(cluster, shared_cores, total, ring_ratio))};
  Lease(cluster, forecast);
  call_bytes = call_bytes == 0 ? bytes : std::min(bytes, call_bytes);
  Pieces piece = SamplePieces(cluster, forecast.epoch, call_bytes);
  const double chunks = total / piece.bytes;
  const double passes = piece.direct ? nodes - 1 : forecast.shares.passes;
  // Between ranks a link carries both kinds of piece each way. From reducers it brings only
  // results.
  const double both = 2 / (1 / shrinkage.contributions + 1 / shrinkage.results);
  const double reduced = (1 - forecast.shares.rank * nodes) / passes;
  const double ratio = 1 / (reduced / shrinkage.results + (1 - reduced) / both);
  piece.wire_seconds /= ratio;
  piece.seconds = std::max(piece.seconds / ratio, Seconds(kPieceGap));

  double busy = chunks * passes * piece.seconds;
  if (piece.seconds > 1.05 * piece.wire_seconds) forecast.limit = Limit::kPieces;
  const auto needs = [&](double seconds, Limit limit) {
    if (seconds > busy) forecast.limit = limit;
    busy = std::max(busy, seconds);
  };

  // An owner takes a piece from every node, and gives each one back.
  const double round_trip =
      piece.direct ? Seconds(kLatency) : 2 * Seconds(kLatency) + nodes * piece.seconds;
  if (call_bytes < bytes)
    needs(total / static_cast<double>(kCallsInFlight * call_bytes) * round_trip, Limit::kInFlight);

  const double core_per_pass = total * SecondsPerByte(cluster.core_mbps) *
                               (1 + kBytesPerPiece / piece.bytes) /
                               (1 + kBytesPerPiece / kMeasuredChunk);
  const double on_rank = core_per_pass * passes * CodedCost(kRankCost, both);
  const double on_reducers =
      core_per_pass * CodedCost(1, both) * nodes * (1 - forecast.shares.rank * nodes);
  if (cluster.strands > 0) needs(on_rank / cluster.strands, Limit::kNodeCores);
  if (cluster.reducer_cores > 0 && !forecast.epoch.reducers.empty()) {
    const auto reducers = static_cast<double>(forecast.epoch.reducers.size());
    needs(on_reducers / (reducers * cluster.reducer_cores), Limit::kReducerCores);
  }
  if (shared_cores > 0) needs((nodes * on_rank + on_reducers) / shared_cores, Limit::kSharedCores);

  // One long call also starts with every node sending to the same owner.
  const bool long_call = call_bytes == bytes && chunks >= nodes;
  forecast.seconds = busy + round_trip + (long_call ? nodes * piece.seconds : 0);
  return forecast;
}

}  // namespace

const char* Name(Limit limit) { return kLimits[static_cast<size_t>(limit)].name; }
const char* Advice(Limit limit) { return kLimits[static_cast<size_t>(limit)].advice; }

Forecast Predict(const Cluster& cluster, uint64_t bytes, uint64_t call_bytes) {
  Forecast coded = PredictWith(cluster, bytes, call_bytes,
                               ShrinkageOf(cluster.data, cluster.compression, cluster.nodes));
  if (cluster.compression != Compression::kLossless) return coded;
  // Data goes raw where that is quicker.
  const Forecast raw = PredictWith(cluster, bytes, call_bytes, {});
  return raw.seconds < coded.seconds ? raw : coded;
}

}  // namespace weft::collnet
