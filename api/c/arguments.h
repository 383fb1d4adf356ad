// Checks on the arguments of a collective. They are inline because every call pays for them; the
// messages are not.
#ifndef WEFT_API_C_ARGUMENTS_H_
#define WEFT_API_C_ARGUMENTS_H_

#include <cstddef>
#include <cstdint>

#include "absl/status/status.h"
#include "base/shape.h"
#include "base/signature.h"
#include "base/signature_check.h"
#include "base/status.h"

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
  if (call.out == nullptr) return NullArgument("out");
  if (slices.in == 0) return absl::OkStatus();
  if (call.in == nullptr) return NullArgument("in");

  // One buffer holds a single slice, and in place it is this rank's part of the other.
  const Shape& shape = ShapeOf(call.kind);
  const size_t slice_bytes = signature.bytes();
  const auto slice = reinterpret_cast<uintptr_t>(shape.sliced_out() ? call.in : call.out);
  const auto whole = reinterpret_cast<uintptr_t>(shape.sliced_out() ? call.out : call.in);
  const bool in_place = slice == whole + (shape.sliced() ? rank * slice_bytes : 0);
  const bool overlap = slice - whole < slices.most() * slice_bytes || whole - slice < slice_bytes;
  return overlap && !in_place ? BadOverlap(shape) : absl::OkStatus();
}

}  // namespace weft::api

#endif  // WEFT_API_C_ARGUMENTS_H_
