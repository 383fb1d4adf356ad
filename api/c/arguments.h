// Checks on the arguments of a collective. They are inline because every call pays for them; the
// messages are not.
#ifndef WEFT_API_C_ARGUMENTS_H_
#define WEFT_API_C_ARGUMENTS_H_

#include <cstddef>
#include <cstdint>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "base/shape.h"
#include "base/signature.h"
#include "base/signature_check.h"
#include "base/status.h"
#include "collnet/request.h"

namespace weft::api {

// A collective as a C caller gave it. Fields that its kind lacks keep their defaults.
struct Call {
  Kind kind = Kind::kBarrier;
  const void* in = nullptr;
  void* out = nullptr;
  size_t count = 0;
  int type = static_cast<int>(DataType::kUint8);
  int op = static_cast<int>(ReduceOp::kSum);
  int root = kNoRoot;

  // Only once the type and the op have been checked.
  Signature signature() const {
    return {kind, static_cast<DataType>(type), static_cast<ReduceOp>(op), root, count};
  }
};

[[gnu::cold]] absl::Status NullArgument(const char* name);
[[gnu::cold]] absl::Status BadOverlap(const Shape& shape);

[[gnu::always_inline]] inline absl::Status CheckCall(const Call& call, int rank, int size) {
  WEFT_RETURN_IF_ERROR(CheckTypeAndOp(call.type, call.op));
  const Signature signature = call.signature();
  WEFT_RETURN_IF_ERROR(CheckSignature(signature, size));
  if (call.count == 0) return absl::OkStatus();

  const Slices slices = SlicesOf(signature, rank, size);
  if (slices.out > 0 && call.out == nullptr) return NullArgument("out");
  if (slices.in > 0 && call.in == nullptr) return NullArgument("in");
  if (slices.in == 0 || slices.out == 0) return absl::OkStatus();

  // In place, a buffer that holds a single slice is this rank's part of the other.
  const Shape& shape = ShapeOf(call.kind);
  const size_t bytes = signature.bytes();
  const auto in = reinterpret_cast<uintptr_t>(call.in);
  const auto out = reinterpret_cast<uintptr_t>(call.out);
  const bool in_place =
      in + (slices.in > 1 ? rank * bytes : 0) == out + (slices.out > 1 ? rank * bytes : 0) &&
      (slices.in == 1 || slices.out == 1);
  const bool overlap = in - out < slices.out * bytes || out - in < slices.in * bytes;
  return overlap && !in_place ? BadOverlap(shape) : absl::OkStatus();
}

// A send or a receive, whose root is its peer. With a `sender`, it is a receive from any rank.
absl::StatusOr<collnet::Transfer> ToTransfer(Call call, int tag, int* sender, int rank, int size);

// One of an alltoallv's buffers, as a C caller gave it.
struct Parts {
  const void* data = nullptr;
  const size_t* counts = nullptr;
  const size_t* offsets = nullptr;
};
// The receives come first.
absl::StatusOr<std::vector<collnet::Transfer>> ToTransfers(const Parts& in, const Parts& out,
                                                           int type, int rank, int size);

}  // namespace weft::api

#endif  // WEFT_API_C_ARGUMENTS_H_
