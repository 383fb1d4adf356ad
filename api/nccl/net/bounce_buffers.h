#ifndef WEFT_API_NCCL_NET_BOUNCE_BUFFERS_H_
#define WEFT_API_NCCL_NET_BOUNCE_BUFFERS_H_

#include <atomic>
#include <cstddef>
#include <list>
#include <span>

#include "absl/status/statusor.h"
#include "api/nccl/net/transfer.h"
#include "base/memory.h"
#include "transport/network.h"

namespace weft::nccl {

// Registered host memory, and the copies that are being made with it.
struct Bounce {
  base::Mapping memory;
  transport::Regions regions;
  bool busy = false;
  size_t step = 0;
  int failures = 0;
  bool posted = false;
  std::atomic<transport::CopyState> copy{transport::CopyState::kDone};
  Transfer flush;
};

// Makes received data safe for a GPU where the CPU cannot touch the buffers, by having the NIC
// copy.
//
// A *flush* reads from the buffer on each rail, which pushes earlier writes into the GPU's memory.
// A receive that the GPU polls lands in a bounce buffer. It is copied in with the last word of each
// line spoilt, flushed, and copied in again, so that no flag is seen before its line's data.
//
// Belongs to the port's loop. Destroy it straight after the port.
class BounceBuffers {
 public:
  explicit BounceBuffers(transport::Port& port) : port_(port) {}

  // It is in use until Advance has finished with the transfer that holds it.
  absl::StatusOr<Bounce*> Take(size_t bytes);
  // Carries on with a polled receive that has arrived. Returns whether it is in its buffer.
  bool Advance(Transfer& receive);
  absl::StatusOr<Transfer*> Flush(std::span<std::byte> buffer, const Registration& registration);

  // Carries on with flushes. Returns whether to be called again at once.
  bool Poll();
  bool Uses(const Registration& registration) const;
  const absl::Status& status() const { return status_; }
  // After the port has closed. The flushes fail, and stay readable.
  void Fail();

 private:
  // Returns whether the copy for `bounce.step` has been made, and if so moves on to the next.
  bool Step(Bounce& bounce, const Transfer& transfer, size_t rail, bool inward);

  transport::Port& port_;
  std::list<Bounce> bounces_;
  bool eager_ = false;
  absl::Status status_;
};

}  // namespace weft::nccl

#endif  // WEFT_API_NCCL_NET_BOUNCE_BUFFERS_H_
