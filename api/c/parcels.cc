#include "api/c/parcels.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstring>
#include <new>

#include "base/bytes.h"
#include "collnet/agent/tenancy.h"

namespace weft::api {
namespace {

using agent::tenancy::Manifest;
using agent::tenancy::Parcel;
using collnet::Transfer;

constexpr size_t kLeastCrateBytes = 4096;

size_t DataOffset(std::span<const Transfer> transfers) {
  return sizeof(Manifest) + transfers.size() * sizeof(Parcel);
}

// Into the crate, or out of it.
void CopyData(std::span<const Transfer> transfers, std::byte* crate, bool sends) {
  std::byte* data = crate + DataOffset(transfers);
  for (const Transfer& transfer : transfers) {
    const size_t bytes = transfer.signature.bytes();
    if (bytes > 0 && transfer.sends() == sends)
      std::memcpy(sends ? data : transfer.data, sends ? transfer.data : data, bytes);
    data += bytes;
  }
}

}  // namespace

size_t Parcels::CrateBytes(std::span<const Transfer> transfers) {
  size_t bytes = DataOffset(transfers);
  for (const Transfer& transfer : transfers) bytes += transfer.signature.bytes();
  return std::bit_ceil(std::max(bytes, kLeastCrateBytes));
}

void Parcels::Pack(std::span<const Transfer> transfers, Crate crate) {
  new (crate.memory.data()) Manifest;
  std::byte* place = &crate.memory[sizeof(Manifest)];
  for (const Transfer& transfer : transfers) {
    const Signature& call = transfer.signature;
    new (place) Parcel{call.count, call.root, transfer.tag, call.kind, call.type};
    place += sizeof(Parcel);
  }
  CopyData(transfers, crate.memory.data(), /*sends=*/true);
}

std::optional<Parcels::Crate> Parcels::TakeSpare(size_t bytes) {
  const auto found =
      std::ranges::find(spare_, bytes, [](const Crate& crate) { return crate.memory.size(); });
  if (found == spare_.end()) return std::nullopt;
  const Crate crate = *found;
  spare_.erase(found);
  return crate;
}

std::vector<Parcels::Crate> Parcels::TakeSurplus(size_t keep) {
  const auto end = spare_.end() - static_cast<ptrdiff_t>(std::min(keep, spare_.size()));
  std::vector<Crate> surplus(spare_.begin(), end);
  spare_.erase(spare_.begin(), end);
  return surplus;
}

void Parcels::Await(std::span<const Transfer> transfers, Crate crate, collnet::Request& request) {
  request.Reset();
  awaited_.push_back({{transfers.begin(), transfers.end()}, crate, &request});
}

bool Parcels::Uses(std::span<const std::byte> buffer) const {
  return std::ranges::any_of(awaited_, [&](const Awaited& awaited) {
    return std::ranges::any_of(awaited.transfers, [&](const Transfer& transfer) {
      return base::PointsInto(buffer, transfer.data);
    });
  });
}

bool Parcels::Poll() {
  return std::erase_if(awaited_, [&](const Awaited& awaited) {
           auto& manifest = *reinterpret_cast<Manifest*>(awaited.crate.memory.data());
           if (std::atomic_ref(manifest.done).load(std::memory_order_acquire) == 0) {
             if (awaited.request->awaited()) std::atomic_ref(manifest.awaited).store(1);
             if (!producer_.status().ok()) awaited.request->Complete(producer_.status());
             return !producer_.status().ok();
           }
           CopyData(awaited.transfers, awaited.crate.memory.data(), /*sends=*/false);
           if (int* sender = awaited.transfers[0].sender)
             *sender = static_cast<int>(manifest.sender);
           spare_.push_back(awaited.crate);
           awaited.request->Complete(absl::OkStatus());
           return true;
         }) > 0;
}

}  // namespace weft::api
