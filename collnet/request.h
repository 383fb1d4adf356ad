#ifndef WEFT_COLLNET_REQUEST_H_
#define WEFT_COLLNET_REQUEST_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "absl/status/status.h"

namespace weft::collnet {

// The outcome of one range. The caller owns it, and keeps it in place until it is done.
class Request {
 public:
  // Lock-free, from any thread. Once true, Weft has let go of the request and of the buffers.
  bool done() const { return done_.load(std::memory_order_acquire); }
  // Only once done.
  const absl::Status& status() const { return status_; }

  // For whoever runs the collective.
  void Reset() { done_.store(false, std::memory_order_relaxed); }
  void Complete(absl::Status status) {
    status_ = std::move(status);
    done_.store(true, std::memory_order_release);
  }

 private:
  std::atomic<bool> done_{false};
  absl::Status status_;
};

// The next `bytes` of a collective's Signature::bytes(): whole elements. On an allgather or
// reduce-scatter that is the same part of every slice.
struct Range {
  const std::byte* in = nullptr;
  std::byte* out = nullptr;
  uint64_t bytes = 0;
  // The distance between slices in the buffer that holds them all: an allgather's `out` or a
  // reduce-scatter's `in`. With a root, that buffer holds the root's slice alone, and the other
  // buffer is touched on the root only.
  uint64_t stride = 0;
};

}  // namespace weft::collnet

#endif  // WEFT_COLLNET_REQUEST_H_
