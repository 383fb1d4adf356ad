#include "control/client/arguments.h"

#include "absl/strings/str_cat.h"

namespace weft::control {

absl::Status NullArgument(const char* name) {
  return absl::InvalidArgumentError(absl::StrCat(name, " is NULL"));
}

absl::Status OutOfRange(const char* name, int value, int limit) {
  return absl::InvalidArgumentError(
      absl::StrCat(name, " is ", value, "; expected a value from 0 to ", limit - 1));
}

absl::Status TooLarge(size_t count, DataType type) {
  return absl::InvalidArgumentError(
      absl::StrCat("count is ", count, ", more ", Name(type),
                   " elements than memory can hold; is it negative?"));
}

absl::Status BadOverlap(Kind kind) {
  const char* in_place = "in == out";
  if (kind == Kind::kAllgather) in_place = "in at this rank's part of out";
  if (kind == Kind::kReduceScatter) in_place = "out at this rank's part of in";
  return absl::InvalidArgumentError(
      absl::StrCat("in and out overlap; they must be disjoint, or in place with ", in_place));
}

}  // namespace weft::control
