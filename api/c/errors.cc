#include "api/c/errors.h"

#include <cxxabi.h>

#include <array>
#include <cstdio>
#include <exception>
#include <new>

#include "base/log.h"

namespace weft::api {
namespace {

// Not a string: it must work when memory has run out, and after the thread's destructors have run.
thread_local std::array<char, 4096> last_error{};

weft_status Set(weft_status code, const char* call, const char* why) {
  (void)std::snprintf(last_error.data(), last_error.size(), "%s: %s", call, why);
  return code;
}

weft_status Translate(absl::StatusCode code) {
  switch (code) {
    case absl::StatusCode::kInvalidArgument:
    case absl::StatusCode::kUnauthenticated:
    case absl::StatusCode::kPermissionDenied:
      return WEFT_ERROR_INVALID_ARGUMENT;
    case absl::StatusCode::kFailedPrecondition:
      return WEFT_ERROR_MISMATCH;
    case absl::StatusCode::kUnavailable:
      return WEFT_ERROR_PEER;
    case absl::StatusCode::kDeadlineExceeded:
      return WEFT_ERROR_TIMEOUT;
    case absl::StatusCode::kAborted:
      return WEFT_ERROR_ABORTED;
    case absl::StatusCode::kResourceExhausted:
      return WEFT_ERROR_RESOURCES;
    case absl::StatusCode::kUnimplemented:
      return WEFT_ERROR_UNSUPPORTED;
    default:
      return WEFT_ERROR_SYSTEM;
  }
}

}  // namespace

const char* LastError() { return last_error.data(); }

weft_status Report(const char* call, const absl::Status& status) {
  return Set(Translate(status.code()), call, base::Printable(status.message()).c_str());
}

weft_status ReportException(const char* call) {
  try {
    throw;
  } catch (const abi::__forced_unwind&) {
    throw;
  } catch (const std::bad_alloc&) {
    return Set(WEFT_ERROR_RESOURCES, call,
               "out of memory; raise `ulimit -v`, or the container's memory limit");
  } catch (const std::exception& exception) {
    return Set(WEFT_ERROR_SYSTEM, call, exception.what());
  } catch (...) {
    return Set(WEFT_ERROR_SYSTEM, call, "unknown exception");
  }
}

}  // namespace weft::api
