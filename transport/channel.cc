#include "transport/channel.h"

#include <cstring>
#include <utility>

namespace weft::transport {
namespace {

// Records are contiguous, so one that would cross the ring's end starts the next lap instead.
uint64_t Place(uint64_t mark, uint64_t footprint, uint64_t ring_bytes) {
  const uint64_t left = ring_bytes - (mark & (ring_bytes - 1));
  return footprint <= left ? mark : mark + left;
}

}  // namespace

Channel::Channel(metrics::LaneKind kind, const Geometry& geometry, std::byte* send_area,
                 const std::byte* receive_area)
    : kind_(kind) {
  for (int stream = 0; stream < kStreams; ++stream) {
    out_[stream] = {.ring = send_area, .size = geometry.send[stream]};
    in_[stream] = {.ring = receive_area, .size = geometry.receive[stream]};
    send_area += geometry.send[stream];
    receive_area += geometry.receive[stream];
  }
}

std::byte* Channel::Reserve(int stream, size_t bytes) {
  Outbound& out = out_[stream];
  const uint64_t start = Place(out.committed, Footprint(bytes), out.size);
  const uint64_t end = start + Footprint(bytes);
  if (end > out.reusable + out.size) {
    Refresh();
    if (end > out.reusable + out.size) {
      if (!std::exchange(out.stalled, true)) ++traffic_.credit_stalls;
      return nullptr;
    }
  }
  out.stalled = false;
  return out.ring + (start & (out.size - 1)) + kPrefixBytes;
}

uint64_t Channel::Commit(int stream, size_t bytes) {
  Outbound& out = out_[stream];
  const uint64_t start = Place(out.committed, Footprint(bytes), out.size);
  if (start != out.committed) {
    std::memcpy(out.ring + (out.committed & (out.size - 1)), &kWrap, sizeof(kWrap));
  }
  const auto size = static_cast<uint32_t>(bytes);
  std::memcpy(out.ring + (start & (out.size - 1)), &size, sizeof(size));
  traffic_.sent_bytes += bytes;
  dirty_ = true;
  return out.committed = start + Footprint(bytes);
}

bool Channel::Released(int stream, uint64_t mark) {
  if (out_[stream].reusable < mark) Refresh();
  return out_[stream].reusable >= mark;
}

std::span<const std::byte> Channel::Peek(int stream) {
  Inbound& in = in_[stream];
  if (in.read >= in.arrived) Refresh();
  while (in.read < in.arrived) {
    const uint64_t offset = in.read & (in.size - 1);
    std::memcpy(&in.peeked, in.ring + offset, sizeof(in.peeked));
    if (in.peeked == kWrap) {
      in.read += in.size - offset;
      continue;
    }
    const uint64_t footprint = Footprint(in.peeked);
    if (in.peeked == 0 || footprint > in.size - offset || footprint > in.arrived - in.read) {
      Fail(absl::DataLossError("it sent a record of impossible size"));
      break;
    }
    return {in.ring + offset + kPrefixBytes, in.peeked};
  }
  return {};
}

uint64_t Channel::Skip(int stream) {
  Inbound& in = in_[stream];
  traffic_.received_bytes += in.peeked;
  return in.read += Footprint(in.peeked);
}

void Channel::Release(int stream, uint64_t mark) {
  Inbound& in = in_[stream];
  in.released = mark;
  // A quarter untold still leaves room for the largest record and the gap before a wrap.
  if (in.released - in.told >= in.size / 4) dirty_ = owes_credit_ = true;
}

void Channel::ReleaseNow(int stream, uint64_t mark) {
  in_[stream].released = mark;
  dirty_ = owes_credit_ = true;
}

}  // namespace weft::transport
