// The C entry points. They check arguments, and forward to a Member.
#include "api/c/weft.h"

#include <bit>
#include <deque>
#include <memory>
#include <mutex>

#include "absl/strings/str_cat.h"
#include "api/c/arguments.h"
#include "api/c/errors.h"
#include "api/c/member.h"
#include "base/release.h"
#include "base/status.h"
#include "collnet/request.h"

using weft::Kind;
using weft::api::Call;
using weft::api::Guard;
using weft::api::NullArgument;

static_assert(WEFT_FLOAT8_E5M2 + 1 == weft::kDataTypes && WEFT_AVG + 1 == weft::kReduceOps);

// NOLINTBEGIN(readability-identifier-naming): weft.h names these.
struct weft_request {
  weft_comm* comm = nullptr;
  weft::collnet::Request outcome;
  bool ended = false;
  weft_request* next_ended = nullptr;
};

struct weft_comm {
  weft_request* TakeRequest() {
    const std::scoped_lock lock(mutex);
    if (ended == nullptr) {
      requests.emplace_back().comm = this;
      return &requests.back();
    }
    weft_request* request = std::exchange(ended, ended->next_ended);
    request->ended = false;
    request->outcome.Reset();
    return request;
  }

  void EndRequest(weft_request* request) {
    const std::scoped_lock lock(mutex);
    request->ended = true;
    request->next_ended = std::exchange(ended, request);
  }

  // Requests are reused, so that a steady stream of them allocates nothing.
  std::mutex mutex;
  std::deque<weft_request> requests;
  weft_request* ended = nullptr;
  // After the requests: leaving the group completes those that are unfinished.
  weft::api::Member member;
};
// NOLINTEND(readability-identifier-naming)

namespace {

// A C caller can pass any int as an enum, which C++ may not read as that enum.
template <typename Enum>
int AsInt(const Enum& value) {
  return std::bit_cast<int>(value);
}

inline absl::Status Check(const weft_comm* comm) {
  if (comm == nullptr) return NullArgument("comm");
  return comm->member.in_forked_child() ? weft::api::ForkedChildError() : absl::OkStatus();
}

absl::Status Check(const weft_request* request) {
  if (request == nullptr) return NullArgument("request");
  if (request->ended) {
    return absl::InvalidArgumentError("request has already been ended by weft_test or weft_wait");
  }
  return Check(request->comm);
}

weft_status Run(const char* name, weft_comm* comm, const Call& call) {
  return Guard(name, [&]() -> absl::Status {
    WEFT_RETURN_IF_ERROR(Check(comm));
    WEFT_RETURN_IF_ERROR(CheckCall(call, comm->member.rank(), comm->member.size()));
    return comm->member.Run(call.signature(), call.in, call.out);
  });
}

weft_status Enqueue(const char* name, weft_comm* comm, const Call& call, weft_stream stream) {
  return Guard(name, [&]() -> absl::Status {
    WEFT_RETURN_IF_ERROR(Check(comm));
    WEFT_RETURN_IF_ERROR(CheckCall(call, comm->member.rank(), comm->member.size()));
    return comm->member.Enqueue(call.signature(), call.in, call.out, stream);
  });
}

absl::Status End(weft_request* request, absl::Status outcome) {
  request->comm->EndRequest(request);
  return outcome;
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
    return ptr == nullptr ? absl::OkStatus() : comm->member.Free(ptr);
  });
}

weft_status weft_allreduce(weft_comm* comm, const void* in, void* out, size_t count,
                           weft_dtype type, weft_op op) {
  return Run(__func__, comm, {Kind::kAllreduce, in, out, count, AsInt(type), AsInt(op)});
}

weft_status weft_allgather(weft_comm* comm, const void* in, void* out, size_t count,
                           weft_dtype type) {
  return Run(__func__, comm, {Kind::kAllgather, in, out, count, AsInt(type)});
}

weft_status weft_reduce_scatter(weft_comm* comm, const void* in, void* out, size_t count,
                                weft_dtype type, weft_op op) {
  return Run(__func__, comm, {Kind::kReduceScatter, in, out, count, AsInt(type), AsInt(op)});
}

weft_status weft_broadcast(weft_comm* comm, const void* in, void* out, size_t count,
                           weft_dtype type, int root) {
  return Run(__func__, comm, {Kind::kBroadcast, in, out, count, AsInt(type), WEFT_SUM, root});
}

weft_status weft_barrier(weft_comm* comm) { return Run(__func__, comm, {Kind::kBarrier}); }

weft_status weft_allreduce_stream(weft_comm* comm, const void* in, void* out, size_t count,
                                  weft_dtype type, weft_op op, weft_stream stream) {
  return Enqueue(__func__, comm, {Kind::kAllreduce, in, out, count, AsInt(type), AsInt(op)},
                 stream);
}

weft_status weft_allgather_stream(weft_comm* comm, const void* in, void* out, size_t count,
                                  weft_dtype type, weft_stream stream) {
  return Enqueue(__func__, comm, {Kind::kAllgather, in, out, count, AsInt(type)}, stream);
}

weft_status weft_reduce_scatter_stream(weft_comm* comm, const void* in, void* out, size_t count,
                                       weft_dtype type, weft_op op, weft_stream stream) {
  return Enqueue(__func__, comm, {Kind::kReduceScatter, in, out, count, AsInt(type), AsInt(op)},
                 stream);
}

weft_status weft_broadcast_stream(weft_comm* comm, const void* in, void* out, size_t count,
                                  weft_dtype type, int root, weft_stream stream) {
  return Enqueue(__func__, comm, {Kind::kBroadcast, in, out, count, AsInt(type), WEFT_SUM, root},
                 stream);
}

weft_status weft_barrier_stream(weft_comm* comm, weft_stream stream) {
  return Enqueue(__func__, comm, {Kind::kBarrier}, stream);
}

weft_status weft_iallreduce(weft_comm* comm, const void* in, void* out, size_t count,
                            weft_dtype type, weft_op op, weft_request** request) {
  return Guard(__func__, [&]() -> absl::Status {
    if (request == nullptr) return NullArgument("request");
    *request = nullptr;
    const Call call{Kind::kAllreduce, in, out, count, AsInt(type), AsInt(op)};
    WEFT_RETURN_IF_ERROR(Check(comm));
    WEFT_RETURN_IF_ERROR(CheckCall(call, comm->member.rank(), comm->member.size()));
    weft_request* taken = comm->TakeRequest();
    absl::Status status = comm->member.Start(call.signature(), in, out, taken->outcome);
    if (!status.ok()) return End(taken, std::move(status));
    *request = taken;
    return status;
  });
}

weft_status weft_test(weft_request* request, int* done) {
  return Guard(__func__, [&]() -> absl::Status {
    if (done == nullptr) return NullArgument("done");
    *done = 0;
    WEFT_RETURN_IF_ERROR(Check(request));
    if (!request->outcome.done()) return absl::OkStatus();
    *done = 1;
    return End(request, request->outcome.status());
  });
}

weft_status weft_wait(weft_request* request) {
  return Guard(__func__, [&]() -> absl::Status {
    WEFT_RETURN_IF_ERROR(Check(request));
    return End(request, request->comm->member.plane().Wait(request->outcome));
  });
}

weft_status weft_step(weft_comm* comm) {
  return Guard(__func__, [&]() -> absl::Status {
    WEFT_RETURN_IF_ERROR(Check(comm));
    comm->member.Step();
    return absl::OkStatus();
  });
}
