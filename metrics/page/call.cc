#include "metrics/page/call.h"

#include <initializer_list>

#include "absl/strings/str_cat.h"

namespace weft::metrics {
namespace {

static_assert(OpOf(Kind::kReceive) == Op::kReceive &&
              OpOf(static_cast<Kind>(kKinds - 1)) == Op::kAllToAllV);
static_assert(static_cast<int>(Route::kReducers) == static_cast<int>(Path::kReducers));

std::string_view Pick(auto value, std::initializer_list<std::string_view> names) {
  const auto index = static_cast<size_t>(value);
  return index < names.size() ? names.begin()[index] : "unknown";
}

}  // namespace

std::string_view Name(Op op) {
  return Pick(op, {"allreduce", "allgather", "reduce_scatter", "broadcast", "barrier", "reduce",
                   "alltoall", "send", "recv", "other", "gather", "scatter", "alltoallv"});
}

std::string_view Name(Route route) {
  return Pick(route, {"direct", "ranks", "reducers", "nccl", "collnet"});
}

std::string_view Name(Flow flow) { return Pick(flow, {"ranks", "reducers", "net"}); }

std::string_view Name(ErrorKind kind) {
  return Pick(kind, {"mismatch", "peer_lost", "peer_timeout", "reducer_lost", "aborted", "local"});
}

std::string_view Name(FallbackReason reason) {
  return Pick(reason, {"absent", "full", "incompatible", "unreachable"});
}

std::pair<PlainKind, uint64_t> PlainCost(Op op, uint64_t bytes, int size) {
  const uint64_t others = size > 1 ? size - 1 : 0;
  const auto on_average = [&] { return bytes - bytes / (others + 1); };
  switch (op) {
    case Op::kAllreduce:
      return {kRingAllreduce, 2 * on_average()};
    case Op::kAllgather:
    case Op::kReduceScatter:
      return {kRingOther, bytes * others};
    case Op::kBroadcast:
    case Op::kReduce:
      return {kRingOther, on_average()};
    case Op::kAllToAll:
      return {kDirect, bytes * others};
    case Op::kGather:
    case Op::kScatter:
      return {kDirect, on_average()};
    default:
      return {kDirect, op == Op::kSend ? bytes : 0};
  }
}

std::string ToString(const Call& call) {
  const bool known = call.reduce != kUnknownReduce;
  if (call.op < Op::kReduce && known) {
    return ToString(
        Signature{static_cast<Kind>(call.op), call.type, call.reduce, call.root, call.count});
  }
  if (call.op == Op::kAllToAllV) return ToString(Signature{Kind::kAlltoallv});
  std::string text = absl::StrCat(Name(call.op), "(count=", call.count, ", ", Name(call.type));
  if (call.op == Op::kReduce && known) absl::StrAppend(&text, ", ", Name(call.reduce));
  const bool paired = call.op == Op::kSend || call.op == Op::kReceive;
  if (call.root != kNoRoot) absl::StrAppend(&text, paired ? ", peer=" : ", root=", call.root);
  return text + ")";
}

}  // namespace weft::metrics
