// What the counter page records. It is wider than a signature, since it also covers
// what NCCL does by itself. The numbers appear in the page: never change one.
#ifndef WEFT_METRICS_PAGE_CALL_H_
#define WEFT_METRICS_PAGE_CALL_H_

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "base/signature.h"
#include "metrics/group_observer.h"

namespace weft::metrics {

enum class Op : uint8_t {
  kAllreduce,
  kAllgather,
  kReduceScatter,
  kBroadcast,
  kBarrier,
  kReduce,
  kAllToAll,
  kSend,
  kReceive,
  kOther,
  // These have no counters of their own, and are counted as kOther.
  kGather,
  kScatter,
  kAllToAllV,
};
inline constexpr int kOps = 10;  // That have counters.

// Kinds are in the same order, without kOther.
constexpr Op OpOf(Kind kind) {
  return static_cast<Op>(static_cast<int>(kind) + (kind > Kind::kReceive ? 1 : 0));
}
// For a number that cannot be trusted.
constexpr Op Known(Op op) { return op > Op::kAllToAllV ? Op::kOther : op; }

// Starts as Path does. The last two are NCCL's choice: an algorithm of its own, or CollNet.
enum class Route : uint8_t { kDirect, kRanks, kReducers, kNccl, kCollNet };
inline constexpr int kRoutes = 5;

// Whom bytes are exchanged with. The last is NCCL's own traffic.
enum class Flow : uint8_t { kRanks, kReducers, kNet };
inline constexpr std::array kFlows = {Flow::kRanks, Flow::kReducers, Flow::kNet};

// How a group's calls are counted and compared.
enum class Role : uint8_t {
  // Collectives that start when they are entered.
  kHost,
  // Collectives that a GPU starts some time later: an NCCL communicator.
  kDevice,
  // A communicator's sends and receives, which also start later. Each rank numbers its own, and a
  // call's root is the peer.
  kPointToPoint,
  // The steps that a proxy carries out for collectives recorded elsewhere: a CollNet group.
  kProxy,
};
inline constexpr int kRoles = 4;

inline constexpr int kErrorKinds = static_cast<int>(ErrorKind::kLocal) + 1;
inline constexpr int kFallbackReasons = static_cast<int>(FallbackReason::kUnreachable) + 1;

// NCCL does not tell its profiler which reduction a collective does.
inline constexpr auto kUnknownReduce = static_cast<ReduceOp>(0xff);

// As Signature.
struct Call {
  Op op = Op::kBarrier;
  DataType type = DataType::kUint8;
  ReduceOp reduce = ReduceOp::kSum;
  int32_t root = kNoRoot;
  uint64_t count = 0;
};

// What a rank would send for its calls with no help from Weft, in bytes. A ring sends the first two
// to one neighbour. The last goes straight to any of the other ranks.
enum PlainKind : uint8_t { kRingAllreduce, kRingOther, kDirect, kPlainKinds };
using PlainBytes = std::array<uint64_t, kPlainKinds>;
// For one call in a group of `size`, whose count comes to `bytes`.
std::pair<PlainKind, uint64_t> PlainCost(Op op, uint64_t bytes, int size);

// Label values, or "unknown" for a value out of range.
std::string_view Name(Op op);
std::string_view Name(Route route);
std::string_view Name(Flow flow);
std::string_view Name(ErrorKind kind);
std::string_view Name(FallbackReason reason);

// Such as "allreduce(count=8, float32, sum)". Safe on any field values.
std::string ToString(const Call& call);

}  // namespace weft::metrics

#endif  // WEFT_METRICS_PAGE_CALL_H_
