#include "base/status.h"

#include <cerrno>
#include <string>
#include <system_error>

#include "absl/strings/str_cat.h"

namespace weft::base {

absl::Status OutOfMemoryError(std::string_view action) {
  return absl::ResourceExhaustedError(
      absl::StrCat(action, ": out of memory; raise `ulimit -v`, or the container's memory limit"));
}

absl::Status ErrnoError(std::string_view action) {
  const int error = errno;
  const std::string text = absl::StrCat(action, ": ", std::generic_category().message(error));
  if (error == EMFILE) return absl::ResourceExhaustedError(text + "; raise `ulimit -n`");
  if (error == ENOMEM) return OutOfMemoryError(action);
  if (error == ENFILE || error == ENOSPC) {
    return absl::ResourceExhaustedError(text);
  }
  return absl::UnknownError(text);
}

}  // namespace weft::base
