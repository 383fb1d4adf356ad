#ifndef WEFT_COLLNET_FIFO_END_H_
#define WEFT_COLLNET_FIFO_END_H_

#include <cstddef>
#include <cstdint>
#include <utility>

#include "absl/status/statusor.h"
#include "base/fd.h"
#include "base/memory.h"
#include "collnet/fifo/layout.h"
#include "transport/loop/task.h"

namespace weft::fifo {

// Large enough that a full ring holds any chunk of such a group, in either protocol.
Layout LayoutFor(int ranks);

// One side's hold on a FIFO: its memory, and a socket that serves as a bell for both sides and
// closes with the other one. Thread-safe, except for PrepareSleep.
class End {
 public:
  // The proxy's end, and a descriptor from which any process can open the producer's.
  static absl::StatusOr<std::pair<End, base::Fd>> Create(const Layout& layout);
  // Refuses another version of the layout with kUnimplemented.
  static absl::StatusOr<End> Open(base::Fd descriptor);

  const Layout& layout() const { return layout_; }
  std::byte* memory() const { return memory_.data(); }
  Header& header() const { return *reinterpret_cast<Header*>(memory()); }
  Slot& slot(uint64_t step) const { return header().slots[step % kSlots]; }
  std::byte* Send(Protocol protocol, uint64_t step) const {
    return memory() + layout_.SendOffset(protocol, step);
  }
  std::byte* Receive(Protocol protocol, uint64_t step) const {
    return memory() + layout_.ReceiveOffset(protocol, step);
  }

  // The producer's: counts a collective, ahead of its steps.
  void CountCall() const;
  // From now on steps may come at any time, from a CUDA graph.
  void ExpectUncountedCalls() const;
  // Why the proxy has stopped.
  absl::Status StopReason() const;
  // After a change that the other side may be waiting for. A system call only if it sleeps.
  void Wake() const;
  // Asks to be woken. Returns false, from then on, once the other side has closed its end.
  bool PrepareSleep(transport::SleepPlan& plan);

 private:
  End(bool proxy, const Layout& layout, base::Mapping memory, base::Fd bell)
      : proxy_(proxy), layout_(layout), memory_(std::move(memory)), bell_(std::move(bell)) {}

  bool proxy_;
  Layout layout_;
  base::Mapping memory_;
  base::Fd bell_;
  bool deserted_ = false;
};

inline uint64_t* AsLines(std::byte* slot) { return reinterpret_cast<uint64_t*>(slot); }

}  // namespace weft::fifo

#endif  // WEFT_COLLNET_FIFO_END_H_
