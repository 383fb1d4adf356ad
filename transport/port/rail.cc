#include "transport/port/rail.h"

#include "base/status.h"
#include "transport/channel/fabric_channel.h"

namespace weft::transport {

absl::Status Rail::Open(int peers) {
  WEFT_ASSIGN_OR_RETURN(domain_, worker_.OpenDomain(device_));
  WEFT_ASSIGN_OR_RETURN(endpoint_, Endpoint::Open(*domain_, peers, FabricChannel::kMaxCompletions,
                                                  worker_.wiring().ports));
  return absl::OkStatus();
}

void Rail::Close() {
  in_use_ = false;
  endpoint_.reset();
}

absl::StatusOr<Lane*> Rail::AddLane(int peer_index, const Endpoint::Name& peer, int index_there) {
  in_use_ = true;
  return endpoint_->AddLane(peer_index, peer, index_there);
}

bool Rail::Copy(const Region& from, std::span<const std::byte> source, const Region& to,
                std::byte* target, std::atomic<CopyState>& outcome) {
  in_use_ = true;
  return endpoint_->Copy(from, source, to, target, outcome);
}

}  // namespace weft::transport
