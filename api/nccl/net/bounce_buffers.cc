#include "api/nccl/net/bounce_buffers.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "api/nccl/net/ordered_copy.h"
#include "base/status.h"

namespace weft::nccl {
namespace {

using State = Transfer::State;
using transport::CopyState;

constexpr int kMaxFailures = 8;

void InvertFlags(std::byte* data, size_t bytes) {
  for (size_t end = kLineBytes; end <= bytes; end += kLineBytes) {
    for (std::byte& byte : std::span(data + end - sizeof(uint64_t), sizeof(uint64_t))) byte = ~byte;
  }
}

}  // namespace

absl::StatusOr<Bounce*> BounceBuffers::Take(size_t bytes) {
  auto found = std::ranges::find_if(bounces_, [&](const Bounce& bounce) {
    return !bounce.busy && bounce.flush.state == State::kFree && bounce.memory.size() > bytes;
  });
  if (found == bounces_.end()) {
    // The last byte is for flushes to read into.
    WEFT_ASSIGN_OR_RETURN(base::Mapping memory, base::Mapping::Anonymous(std::max<size_t>(
                                                    4096, std::bit_ceil(bytes + 1))));
    WEFT_ASSIGN_OR_RETURN(transport::Regions regions,
                          port_.Register({{memory.data(), memory.size()}}));
    found = bounces_.emplace(found);
    found->memory = std::move(memory);
    found->regions = std::move(regions);
  }
  found->busy = true;
  found->step = 0;
  found->failures = 0;
  return &*found;
}

bool BounceBuffers::Step(Bounce& bounce, const Transfer& transfer, size_t rail, bool inward) {
  if (bounce.posted) {
    if (bounce.copy == CopyState::kPending) return false;
    bounce.posted = false;
    eager_ = true;
    if (bounce.copy == CopyState::kDone) {
      ++bounce.step;
      return true;
    }
    if (++bounce.failures == kMaxFailures)
      status_ =
          absl::UnknownError("the NIC cannot reach the GPU's memory; set NCCL_NET_GDR_LEVEL=LOC");
  }
  if (!status_.ok()) return false;
  const transport::Regions& device = transfer.registration->regions;
  std::byte* const host = bounce.memory.data();
  bounce.posted = inward ? port_.Copy(rail, bounce.regions, {host, transfer.bytes}, device,
                                      transfer.buffer.data(), bounce.copy)
                         : port_.Copy(rail, device, transfer.buffer.first(1), bounce.regions,
                                      host + bounce.memory.size() - 1, bounce.copy);
  eager_ |= !bounce.posted;
  return false;
}

bool BounceBuffers::Advance(Transfer& receive) {
  Bounce& bounce = *receive.bounce;
  if (!receive.registration->memory.device || receive.bytes == 0) {
    OrderedCopy(receive.buffer.data(), bounce.memory.data(), receive.bytes);
  } else {
    // Spoil, copy in, flush, restore, copy in.
    while (bounce.step < 5) {
      if (bounce.step == 0 || bounce.step == 3) {
        InvertFlags(bounce.memory.data(), receive.bytes);
        ++bounce.step;
      } else if (!Step(bounce, receive, 0, /*inward=*/bounce.step != 2)) {
        return false;
      }
    }
  }
  bounce.busy = false;
  return true;
}

absl::StatusOr<Transfer*> BounceBuffers::Flush(std::span<std::byte> buffer,
                                               const Registration& registration) {
  WEFT_ASSIGN_OR_RETURN(Bounce* const bounce, Take(0));
  bounce->flush.buffer = buffer;
  bounce->flush.registration = &registration;
  bounce->flush.state = State::kActive;
  return &bounce->flush;
}

bool BounceBuffers::Poll() {
  for (Bounce& bounce : bounces_) {
    if (bounce.flush.state != State::kActive) continue;
    while (bounce.step < bounce.regions.size() &&
           Step(bounce, bounce.flush, bounce.step, /*inward=*/false)) {
    }
    if (bounce.step < bounce.regions.size()) continue;
    bounce.busy = false;
    bounce.flush.state = State::kDone;
  }
  return std::exchange(eager_, false);
}

bool BounceBuffers::Uses(const Registration& registration) const {
  return std::ranges::any_of(bounces_, [&](const Bounce& bounce) {
    return bounce.flush.state == State::kActive && bounce.flush.registration == &registration;
  });
}

void BounceBuffers::Fail() {
  for (Bounce& bounce : bounces_) {
    bounce.regions.clear();
    if (bounce.flush.state == State::kActive) bounce.flush.state = State::kFailed;
  }
}

}  // namespace weft::nccl
