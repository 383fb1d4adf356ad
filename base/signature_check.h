// Whether a signature is one that a group can run. Every error is kInvalidArgument. The checks are
// inline because each call pays for them; the messages are not.
#ifndef WEFT_BASE_SIGNATURE_CHECK_H_
#define WEFT_BASE_SIGNATURE_CHECK_H_

#include <cstdint>

#include "absl/status/status.h"
#include "base/shape.h"
#include "base/signature.h"
#include "base/status.h"

namespace weft {

// Leaves room to multiply by an element's size and by the ranks.
inline constexpr uint64_t kMaxCount = uint64_t{1} << 48;

// "`name` is `value`; expected ...", for a value outside [0, `limit`).
[[gnu::cold]] absl::Status OutOfRange(const char* name, int value, int limit);
[[gnu::cold]] absl::Status BadCount(const Signature& signature);
[[gnu::cold]] absl::Status NeedlessRoot(const Signature& signature);

constexpr bool InRange(int value, int limit) { return value >= 0 && value < limit; }

// For numbers from C, before they are narrowed to enums.
inline absl::Status CheckTypeAndOp(int type, int op) {
  if (!InRange(type, kDataTypes)) return OutOfRange("type", type, kDataTypes);
  return InRange(op, kReduceOps) ? absl::OkStatus() : OutOfRange("op", op, kReduceOps);
}

// Safe on any field values.
[[gnu::always_inline]] inline absl::Status CheckSignature(const Signature& signature, int ranks) {
  const auto kind = static_cast<int>(signature.kind);
  if (!InRange(kind, kKinds)) return OutOfRange("kind", kind, kKinds);
  WEFT_RETURN_IF_ERROR(
      CheckTypeAndOp(static_cast<int>(signature.type), static_cast<int>(signature.op)));
  const Shape& shape = ShapeOf(signature.kind);
  if (shape.rooted() || signature.root != kNoRoot) {
    if (!shape.rooted() && !shape.takes_one_slice()) return NeedlessRoot(signature);
    if (!InRange(signature.root, ranks))
      return OutOfRange(shape.paired() ? "peer" : "root", signature.root, ranks);
  }
  return signature.count <= (shape.has_data ? kMaxCount : 0) ? absl::OkStatus()
                                                             : BadCount(signature);
}

}  // namespace weft

#endif  // WEFT_BASE_SIGNATURE_CHECK_H_
