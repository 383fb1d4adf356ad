#include "base/signature_check.h"

#include "absl/strings/str_cat.h"

namespace weft {

absl::Status OutOfRange(const char* name, int value, int limit) {
  return absl::InvalidArgumentError(
      absl::StrCat(name, " is ", value, "; expected a value from 0 to ", limit - 1));
}

absl::Status BadCount(const Signature& signature) {
  if (!ShapeOf(signature.kind).has_data) {
    return absl::InvalidArgumentError(absl::StrCat(Name(signature.kind), " takes no data"));
  }
  return absl::InvalidArgumentError(
      absl::StrCat("count is ", signature.count, ", more ", Name(signature.type),
                   " elements than memory can hold; is it negative?"));
}

absl::Status NeedlessRoot(const Signature& signature) {
  return absl::InvalidArgumentError(absl::StrCat(Name(signature.kind), " takes no root"));
}

}  // namespace weft
