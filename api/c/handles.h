// What the C API's opaque types are, and the checks that every entry point makes on them.
#ifndef WEFT_API_C_HANDLES_H_
#define WEFT_API_C_HANDLES_H_

#include <algorithm>
#include <bit>
#include <cstddef>
#include <deque>
#include <mutex>
#include <span>
#include <utility>
#include <vector>

#include "api/c/arguments.h"
#include "api/c/member.h"
#include "api/c/operation.h"
#include "api/c/weft.h"
#include "base/bytes.h"

// NOLINTBEGIN(readability-identifier-naming): weft.h names these.
struct weft_request {
  weft_comm* comm = nullptr;
  weft::api::Operation operation;
  std::vector<const void*> buffers;  // Under the communicator's mutex.
  bool ended = false;
  weft_request* next_ended = nullptr;
};

struct weft_comm {
  // Both take a call as Member::Start does.
  weft_request* TakeRequest(const weft::Signature& /*signature*/, const void* in, const void* out) {
    const std::scoped_lock lock(mutex);
    weft_request* const request = Reuse();
    request->buffers = {in, out};
    return request;
  }
  weft_request* TakeRequest(std::span<const weft::collnet::Transfer> transfers) {
    const std::scoped_lock lock(mutex);
    weft_request* const request = Reuse();
    request->buffers.clear();
    for (const weft::collnet::Transfer& transfer : transfers)
      request->buffers.push_back(transfer.data);
    return request;
  }

  // Whether a request that has not been ended was given some of these bytes.
  bool Uses(const void* start, size_t bytes) {
    const auto inside = [&](const void* buffer) {
      return weft::base::PointsInto({static_cast<const std::byte*>(start), bytes}, buffer);
    };
    const std::scoped_lock lock(mutex);
    return std::ranges::any_of(requests, [&](const weft_request& request) {
      return !request.ended && std::ranges::any_of(request.buffers, inside);
    });
  }

  // With the mutex held.
  weft_request* Reuse() {
    if (ended == nullptr) {
      requests.emplace_back().comm = this;
      return &requests.back();
    }
    weft_request* request = std::exchange(ended, ended->next_ended);
    request->ended = false;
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

namespace weft::api {

// A C caller can pass any int as an enum, which C++ may not read as that enum.
template <typename Enum>
int AsInt(const Enum& value) {
  return std::bit_cast<int>(value);
}

inline absl::Status Check(const weft_comm* comm) {
  if (comm == nullptr) return NullArgument("comm");
  return comm->member.in_forked_child() ? ForkedChildError() : absl::OkStatus();
}

}  // namespace weft::api

#endif  // WEFT_API_C_HANDLES_H_
