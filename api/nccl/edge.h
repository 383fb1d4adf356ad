// The boundary with NCCL: its logger, its result codes, and a guard for every entry point.
#ifndef WEFT_API_NCCL_EDGE_H_
#define WEFT_API_NCCL_EDGE_H_

#include <exception>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "api/nccl/abi.h"
#include "base/status.h"
#include "collnet/process_wide.h"

namespace weft::nccl {

// Of every table. NCCL_NET chooses the net by it.
inline constexpr char kName[] = "weft";

// Called by every init, before anything else. Sends Weft's log to `logger` unless that is null, and
// notes the process that the plugin's state belongs to.
void Adopt(Logger logger);
// Of the library that gave the logger, such as 23007 for 2.30.7, or 0 if it does not tell.
int NcclVersion();

// A bad call is an invalid argument, ranks that disagree are invalid usage, a lost, silent or
// aborted peer is a remote error, and a fault of this machine is a system error.
Result ToResult(const absl::Status& status);

// Logs a failure at WARN and returns its code.
Result Report(const absl::Status& status) noexcept;
Result Report(const std::exception& exception) noexcept;

// Runs the body of an entry point, which returns a Status.
Result Guard(auto body) noexcept {
  try {
    if (collnet::InForkedChild()) {
      return Report(absl::FailedPreconditionError("NCCL cannot be used in a forked child"));
    }
    const absl::Status status = body();
    return status.ok() ? Result::kSuccess : Report(status);
  } catch (const std::exception& exception) {
    return Report(exception);
  }
}

// Runs `body`, which returns a pointer or an error, and always writes `*out`: NCCL leaves stale
// values there.
Result Produce(void** out, auto body) noexcept {
  *out = nullptr;
  return Guard([&]() -> absl::Status {
    WEFT_ASSIGN_OR_RETURN(*out, body());
    return absl::OkStatus();
  });
}

template <typename Request, absl::StatusOr<bool> (*kTest)(Request&, int*)>
Result TestRequest(void* request, int* done, int* bytes) noexcept {
  *done = 0;
  return Guard([&]() -> absl::Status {
    WEFT_ASSIGN_OR_RETURN(const bool finished, kTest(*static_cast<Request*>(request), bytes));
    *done = static_cast<int>(finished);
    return absl::OkStatus();
  });
}

// Runs an entry point that only lets go of `object`. NCCL passes null after a failed setup, and a
// forked child has nothing to let go of.
template <typename Object>
Result Release(void* object, auto body) noexcept {
  if (object == nullptr || collnet::InForkedChild()) return Result::kSuccess;
  return Guard([&] {
    body(static_cast<Object*>(object));
    return absl::OkStatus();
  });
}

template <typename Object>
Result Delete(void* object) noexcept {
  return Release<Object>(object, [](Object* typed) { delete typed; });
}

}  // namespace weft::nccl

#endif  // WEFT_API_NCCL_EDGE_H_
