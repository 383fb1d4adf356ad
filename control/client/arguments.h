// Checks on the arguments of a collective. They are inline because every call pays for them; the
// messages are not.
#ifndef WEFT_CONTROL_CLIENT_ARGUMENTS_H_
#define WEFT_CONTROL_CLIENT_ARGUMENTS_H_

#include <cstddef>
#include <cstdint>

#include "absl/status/status.h"
#include "metrics/signature.h"

namespace weft::control {

// A collective as a C caller gave it. Fields that its kind lacks keep their defaults.
struct Call {
  Kind kind = Kind::kBarrier;
  const void* in = nullptr;
  void* out = nullptr;
  size_t count = 0;
  int type = static_cast<int>(DataType::kUint8);
  int op = static_cast<int>(ReduceOp::kSum);
  int root = kNoRoot;

  // Only once CheckCall has passed.
  Signature signature() const {
    return {kind, static_cast<DataType>(type), static_cast<ReduceOp>(op), root, count};
  }
};

[[gnu::cold]] absl::Status NullArgument(const char* name);
// "`name` is `value`; expected ...", for a value outside [0, `limit`).
[[gnu::cold]] absl::Status OutOfRange(const char* name, int value, int limit);
[[gnu::cold]] absl::Status TooLarge(size_t count, DataType type);
[[gnu::cold]] absl::Status BadOverlap(Kind kind);

constexpr bool InRange(int value, int limit) { return value >= 0 && value < limit; }

[[gnu::always_inline]] inline absl::Status CheckCall(const Call& call, int rank, int size) {
  if (!InRange(call.type, kDataTypes)) return OutOfRange("type", call.type, kDataTypes);
  if (!InRange(call.op, kReduceOps)) return OutOfRange("op", call.op, kReduceOps);
  const bool rooted = call.kind == Kind::kBroadcast;
  if (rooted && !InRange(call.root, size)) return OutOfRange("root", call.root, size);
  if (call.count == 0) return absl::OkStatus();

  // Allgather and reduce-scatter have a buffer of one slice and a buffer of every rank's.
  const bool sliced = call.kind == Kind::kAllgather || call.kind == Kind::kReduceScatter;
  const auto type = static_cast<DataType>(call.type);
  ptrdiff_t whole_bytes = 0;
  if (__builtin_mul_overflow(call.count, SizeOf(type) * (sliced ? size : 1), &whole_bytes)) {
    return TooLarge(call.count, type);
  }
  if (call.out == nullptr) return NullArgument("out");
  if (rooted && call.root != rank) return absl::OkStatus();
  if (call.in == nullptr) return NullArgument("in");

  const size_t slice_bytes = call.count * SizeOf(type);
  const bool gathers = call.kind == Kind::kAllgather;
  const auto slice = reinterpret_cast<uintptr_t>(gathers ? call.in : call.out);
  const auto whole = reinterpret_cast<uintptr_t>(gathers ? call.out : call.in);
  const bool in_place = slice == whole + (sliced ? rank * slice_bytes : 0);
  const bool overlap =
      slice - whole < static_cast<size_t>(whole_bytes) || whole - slice < slice_bytes;
  return overlap && !in_place ? BadOverlap(call.kind) : absl::OkStatus();
}

}  // namespace weft::control

#endif  // WEFT_CONTROL_CLIENT_ARGUMENTS_H_
