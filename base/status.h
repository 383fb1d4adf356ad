// Shorthand for passing on an absl::Status.
#ifndef WEFT_BASE_STATUS_H_
#define WEFT_BASE_STATUS_H_

#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

#define WEFT_RETURN_IF_ERROR(expression)                                                   \
  do {                                                                                     \
    if (absl::Status weft_status_ = (expression); !weft_status_.ok()) return weft_status_; \
  } while (false)

#define WEFT_CONCAT_INNER(a, b) a##b
#define WEFT_CONCAT(a, b) WEFT_CONCAT_INNER(a, b)
// NOLINTBEGIN(bugprone-macro-parentheses): `target` may be a declaration.
#define WEFT_ASSIGN_OR_RETURN_AS(holder, target, expression) \
  auto holder = (expression);                                \
  if (!holder.ok()) return std::move(holder).status();       \
  target = *std::move(holder)
// NOLINTEND(bugprone-macro-parentheses)
#define WEFT_ASSIGN_OR_RETURN(target, expression) \
  WEFT_ASSIGN_OR_RETURN_AS(WEFT_CONCAT(weft_result_, __LINE__), target, expression)

namespace weft::base {

// "`action`: reason" for the current errno, with the limit to raise if one was hit. The code is
// kResourceExhausted or kUnknown, since the other codes have meanings of their own in Weft.
absl::Status ErrnoError(std::string_view action);

absl::Status OutOfMemoryError(std::string_view action);

}  // namespace weft::base

#endif  // WEFT_BASE_STATUS_H_
