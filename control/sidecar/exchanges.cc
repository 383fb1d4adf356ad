#include "control/sidecar/exchanges.h"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <utility>

#include "base/signature_check.h"
#include "collnet/group_options.h"

namespace weft::control {

using agent::tenancy::Manifest;
using agent::tenancy::Parcel;

absl::StatusOr<Exchanges::Entry*> Exchanges::Add(std::span<std::byte> buffer, uint64_t parcels) {
  absl::Status malformed =
      absl::InvalidArgumentError("an exchange does not fit its buffer, or that is in use");
  size_t offset = sizeof(Manifest) + parcels * sizeof(Parcel);
  if (parcels > uint64_t{2} * collnet::kMaxRanks || offset > buffer.size() || Uses(buffer))
    return malformed;
  std::vector<collnet::Transfer> transfers;
  for (size_t index = 0; index < parcels; ++index) {
    Parcel parcel;
    std::memcpy(&parcel, &buffer[sizeof(Manifest) + index * sizeof(Parcel)], sizeof(parcel));
    const Signature signature{
        .kind = parcel.kind, .type = parcel.type, .root = parcel.peer, .count = parcel.count};
    if (!InRange(static_cast<int>(parcel.type), kDataTypes) || parcel.count > kMaxCount ||
        signature.bytes() > buffer.size() - offset)
      return malformed;
    transfers.push_back({signature, parcel.tag, buffer.data() + offset});
    offset += signature.bytes();
  }
  Entry& entry = entries_.emplace_back();
  entry.buffer = buffer;
  entry.transfers = std::move(transfers);
  for (collnet::Transfer& transfer : entry.transfers) transfer.sender = &entry.sender;
  return &entry;
}

bool Exchanges::Uses(std::span<const std::byte> buffer) const {
  return std::ranges::any_of(
      entries_, [&](const Entry& entry) { return entry.buffer.data() == buffer.data(); });
}

bool Exchanges::Poll() {
  return std::erase_if(entries_, [](const Entry& entry) {
           auto& manifest = *reinterpret_cast<Manifest*>(entry.buffer.data());
           if (std::atomic_ref(manifest.awaited).load() != 0) entry.request.MarkAwaited();
           if (!entry.request.done()) return false;
           manifest.sender = entry.sender;
           if (entry.request.status().ok())
             std::atomic_ref(manifest.done).store(1, std::memory_order_release);
           return true;
         }) > 0;
}

}  // namespace weft::control
