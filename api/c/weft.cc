// The C entry points that move no data. They check arguments, and forward to a Member.
#include "api/c/weft.h"

#include <memory>
#include <optional>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "api/c/arguments.h"
#include "api/c/errors.h"
#include "api/c/handles.h"
#include "api/c/member.h"
#include "base/release.h"
#include "base/status.h"

using weft::api::AsInt;
using weft::api::Check;
using weft::api::Guard;
using weft::api::NullArgument;

static_assert(WEFT_FLOAT8_E5M2 + 1 == weft::kDataTypes && WEFT_AVG + 1 == weft::kReduceOps);

namespace {

// Ends the request if it is done by then.
weft_status WaitUntil(const char* name, weft_request* request, weft::Nanos deadline, int* done) {
  return Guard(name, [&]() -> absl::Status {
    if (done == nullptr) return NullArgument("done");
    *done = 0;
    if (request == nullptr) return NullArgument("request");
    if (request->ended) {
      return absl::InvalidArgumentError("request has already been ended by weft_test or weft_wait");
    }
    WEFT_RETURN_IF_ERROR(Check(request->comm));
    std::optional<absl::Status> outcome =
        request->operation.WaitUntil(request->comm->member.plane(), deadline);
    if (!outcome.has_value()) return absl::OkStatus();
    *done = 1;
    request->comm->EndRequest(request);
    return *std::move(outcome);
  });
}

}  // namespace

const char* weft_version(void) { return weft::kVersion; }

const char* weft_last_error(void) { return weft::api::LastError(); }

weft_status weft_comm_create(const weft_config* config, weft_comm** comm) {
  return Guard(__func__, [&]() -> absl::Status {
    if (comm == nullptr) return NullArgument("comm");
    *comm = nullptr;
    auto created = std::make_unique<weft_comm>();
    WEFT_RETURN_IF_ERROR(created->member.Join(config));
    *comm = created.release();
    return absl::OkStatus();
  });
}

int weft_comm_rank(const weft_comm* comm) { return comm == nullptr ? -1 : comm->member.rank(); }

int weft_comm_size(const weft_comm* comm) { return comm == nullptr ? -1 : comm->member.size(); }

weft_compress weft_comm_compress(const weft_comm* comm) {
  return comm == nullptr ? WEFT_COMPRESS_OFF
                         : static_cast<weft_compress>(comm->member.compression());
}

weft_status weft_comm_status(weft_comm* comm) {
  return Guard(__func__, [&]() -> absl::Status {
    WEFT_RETURN_IF_ERROR(Check(comm));
    return comm->member.plane().status();
  });
}

weft_status weft_comm_abort(weft_comm* comm) {
  return Guard(__func__, [&]() -> absl::Status {
    WEFT_RETURN_IF_ERROR(Check(comm));
    comm->member.plane().Abort("weft_comm_abort was called");
    return absl::OkStatus();
  });
}

weft_status weft_comm_abort_because(weft_comm* comm, const char* reason) {
  return Guard(__func__, [&]() -> absl::Status {
    constexpr size_t kMostBytes = 400;
    WEFT_RETURN_IF_ERROR(Check(comm));
    if (reason == nullptr) return NullArgument("reason");
    comm->member.plane().Abort(std::string_view(reason).substr(0, kMostBytes));
    return absl::OkStatus();
  });
}

weft_status weft_comm_destroy(weft_comm* comm) {
  return Guard(__func__, [&]() -> absl::Status {
    if (comm == nullptr) return absl::OkStatus();
    WEFT_RETURN_IF_ERROR(Check(comm));
    delete comm;
    return absl::OkStatus();
  });
}

weft_status weft_alloc(weft_comm* comm, size_t bytes, weft_memory kind, void** ptr) {
  return Guard(__func__, [&]() -> absl::Status {
    if (ptr == nullptr) return NullArgument("ptr");
    *ptr = nullptr;
    WEFT_RETURN_IF_ERROR(Check(comm));
    if (!weft::InRange(AsInt(kind), 2)) return weft::OutOfRange("kind", AsInt(kind), 2);
    if (bytes > PTRDIFF_MAX) {
      return absl::InvalidArgumentError(absl::StrCat("bytes is ", bytes, "; is it negative?"));
    }
    if (bytes > 0) {
      WEFT_ASSIGN_OR_RETURN(*ptr, kind == WEFT_CUDA ? comm->member.AllocateOnGpu(bytes)
                                                    : comm->member.plane().Allocate(bytes));
    }
    return absl::OkStatus();
  });
}

weft_status weft_free(weft_comm* comm, void* ptr) {
  return Guard(__func__, [&]() -> absl::Status {
    WEFT_RETURN_IF_ERROR(Check(comm));
    // The data plane knows the users of its own memory.
    if (comm->Uses(ptr, comm->member.GpuBytesAt(ptr)))
      return absl::InvalidArgumentError(
          "an unfinished request uses this buffer; wait for it first");
    return ptr == nullptr ? absl::OkStatus() : comm->member.Free(ptr);
  });
}

weft_status weft_test(weft_request* request, int* done) {
  return WaitUntil(__func__, request, 0, done);
}

weft_status weft_wait(weft_request* request) {
  int done = 0;
  return WaitUntil(__func__, request, weft::transport::Loop::kNever, &done);
}

weft_status weft_wait_for(weft_request* request, int timeout_ms, int* done) {
  if (timeout_ms >= 0)
    return WaitUntil(__func__, request, weft::base::Now() + timeout_ms * weft::kMillisecond, done);
  return Guard(__func__, [&] {
    if (done != nullptr) *done = 0;
    return absl::InvalidArgumentError(
        absl::StrCat("timeout_ms is ", timeout_ms, "; expected 0 or more, or call weft_wait"));
  });
}

weft_status weft_step(weft_comm* comm) {
  return Guard(__func__, [&]() -> absl::Status {
    WEFT_RETURN_IF_ERROR(Check(comm));
    comm->member.Step();
    return absl::OkStatus();
  });
}
