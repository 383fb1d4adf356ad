#ifndef WEFT_COLLNET_FIFO_PORT_H_
#define WEFT_COLLNET_FIFO_PORT_H_

#include <cstddef>
#include <cstdint>
#include <utility>

#include "absl/status/statusor.h"
#include "collnet/fifo/layout.h"
#include "transport/os/fd.h"
#include "transport/os/memory.h"
#include "transport/task.h"

namespace weft::fifo {

// Large enough that a full ring holds any chunk of such a group, in either protocol.
Geometry GeometryFor(int ranks);

// One side's hold on a FIFO: its memory, and a socket that serves as a bell for both sides and
// closes with the other one. Thread-safe, except for PrepareSleep.
class Port {
 public:
  // The proxy's port, and a descriptor from which any process can open the producer's.
  static absl::StatusOr<std::pair<Port, os::Fd>> Create(const Geometry& geometry);
  // Refuses another version of the layout with kUnimplemented.
  static absl::StatusOr<Port> Open(os::Fd descriptor);

  const Geometry& geometry() const { return geometry_; }
  std::byte* memory() const { return memory_.data(); }
  Header& header() const { return *reinterpret_cast<Header*>(memory()); }
  Slot& slot(uint64_t step) const { return header().slots[step % kSlots]; }
  std::byte* Send(Protocol protocol, uint64_t step) const {
    return memory() + geometry_.SendOffset(protocol, step);
  }
  std::byte* Receive(Protocol protocol, uint64_t step) const {
    return memory() + geometry_.ReceiveOffset(protocol, step);
  }

  // The producer's: counts a collective, ahead of its steps.
  void CountCall() const;
  // From now on steps may come at any time, from a CUDA graph.
  void ExpectUncountedCalls() const;
  // Why the proxy has stopped.
  absl::Status StopReason() const;
  // After a change that the other side may be waiting for. A system call only if it sleeps.
  void Wake() const;
  // Asks to be woken. Returns false, from then on, once the other side has closed its port.
  bool PrepareSleep(transport::SleepPlan& plan);

 private:
  Port(bool proxy, const Geometry& geometry, os::Mapping memory, os::Fd bell)
      : proxy_(proxy), geometry_(geometry), memory_(std::move(memory)), bell_(std::move(bell)) {}

  bool proxy_;
  Geometry geometry_;
  os::Mapping memory_;
  os::Fd bell_;
  bool deserted_ = false;
};

inline uint64_t* AsLines(std::byte* slot) { return reinterpret_cast<uint64_t*>(slot); }

}  // namespace weft::fifo

#endif  // WEFT_COLLNET_FIFO_PORT_H_
