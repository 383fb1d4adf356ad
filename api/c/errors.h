// Where a Status, or an exception, becomes a weft_status and the thread's last error.
#ifndef WEFT_API_C_ERRORS_H_
#define WEFT_API_C_ERRORS_H_

#include "absl/status/status.h"
#include "api/c/weft.h"

namespace weft::api {

const char* LastError();

// Both set the last error to "`call`: why". `status` is not OK.
[[gnu::cold]] weft_status Report(const char* call, const absl::Status& status);
// Call it in a catch block. It rethrows only the unwinding of a cancelled thread.
[[gnu::cold]] weft_status ReportException(const char* call);

// Runs `body`, which returns a Status, as the C function `call`.
template <typename Body>
weft_status Guard(const char* call, Body body) {
  try {
    const absl::Status status = body();
    return status.ok() ? WEFT_OK : Report(call, status);
  } catch (...) {
    return ReportException(call);
  }
}

}  // namespace weft::api

#endif  // WEFT_API_C_ERRORS_H_
