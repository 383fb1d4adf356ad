#include "api/c/arguments.h"

#include "absl/strings/str_cat.h"

namespace weft::api {

absl::Status NullArgument(const char* name) {
  return absl::InvalidArgumentError(absl::StrCat(name, " is NULL"));
}

absl::Status BadOverlap(const Shape& shape) {
  const char* in_place = "in == out";
  if (shape.sliced_out()) in_place = "in at this rank's part of out";
  if (shape.sliced_in()) in_place = "out at this rank's part of in";
  return absl::InvalidArgumentError(
      absl::StrCat("in and out overlap; they must be disjoint, or in place with ", in_place));
}

}  // namespace weft::api
