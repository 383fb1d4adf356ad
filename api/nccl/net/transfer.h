#ifndef WEFT_API_NCCL_NET_TRANSFER_H_
#define WEFT_API_NCCL_NET_TRANSFER_H_

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>

#include "transport/channel/lane.h"

namespace weft::nccl {

struct Flow;
struct Bounce;

// Memory that one port knows.
struct Registration {
  transport::Memory memory;
  transport::Regions regions;  // Empty once the port has failed.
  int users = 0;
};

// What isend, irecv and iflush hand to NCCL.
struct Transfer {
  enum class State : uint8_t { kFree, kActive, kDone, kFailed };

  // Readable without the loop's lock. Whoever sees kDone sets kFree.
  std::atomic<State> state{State::kFree};
  Flow* flow = nullptr;  // For whoever tests it.
  std::span<std::byte> buffer;
  const Registration* registration = nullptr;  // Null if the buffer is empty.
  bool polled = false;
  Bounce* bounce = nullptr;  // Where a receive lands first, if not in its buffer.
  size_t bytes = 0;          // The message's true size.
  uint64_t writes = 0;       // Done once this many of the channel's direct writes are.
  std::array<transport::RemoteBuffer, transport::kMaxRails + transport::kMaxExtraRails>
      targets;  // Of a direct send.
};

}  // namespace weft::nccl

#endif  // WEFT_API_NCCL_NET_TRANSFER_H_
