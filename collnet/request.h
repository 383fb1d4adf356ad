#ifndef WEFT_COLLNET_REQUEST_H_
#define WEFT_COLLNET_REQUEST_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "absl/status/status.h"
#include "base/signature.h"

namespace weft::collnet {

// The outcome of one range, or of some transfers. The caller owns it, and keeps it in place until
// it is done.
class Request {
 public:
  // Lock-free, from any thread. Once true, Weft has let go of the request and of the buffers.
  bool done() const { return done_.load(std::memory_order_acquire); }
  // Only once done.
  const absl::Status& status() const { return status_; }

  // A thread or a stream can do nothing until it is done. A receive that is only posted ahead holds
  // nobody up, so it is no evidence for a verdict.
  void MarkAwaited() const { awaited_.store(true, std::memory_order_relaxed); }
  bool awaited() const { return awaited_.load(std::memory_order_relaxed); }
  // For a GPU that waits: the byte that is 1 once it is done.
  const void* done_flag() const { return &done_; }

  // For whoever runs the collective.
  void Reset() { done_.store(false, std::memory_order_relaxed); }
  void Complete(absl::Status status) {
    status_ = std::move(status);
    done_.store(true, std::memory_order_release);
  }

 private:
  std::atomic<bool> done_{false};
  mutable std::atomic<bool> awaited_{false};
  absl::Status status_;
};

// The next `bytes` of a collective's Signature::bytes(): whole elements. Where there are
// slices, that is the same part of each.
struct Range {
  const std::byte* in = nullptr;
  std::byte* out = nullptr;
  uint64_t bytes = 0;
  // The distance between slices in a buffer that holds them all. If an allgather or reduce-scatter
  // has a root, that buffer holds the root's slice alone, and the other is touched on the root
  // only.
  uint64_t stride = 0;
};

// One send or receive.
struct Transfer {
  // Below the tags that users have.
  static constexpr int32_t kAlltoallvTag = -1;

  Signature signature;  // Its root is the peer. A receive with none takes any rank's send.
  int32_t tag = 0;
  std::byte* data = nullptr;  // A send only reads it.
  int* sender = nullptr;      // May be null. Gets the rank that a receive was matched with.

  bool sends() const { return signature.kind == Kind::kSend; }
};

}  // namespace weft::collnet

#endif  // WEFT_COLLNET_REQUEST_H_
