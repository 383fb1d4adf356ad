#include "transport/port/rail.h"

#include "absl/strings/str_cat.h"
#include "base/log.h"
#include "base/status.h"
#include "transport/channel/fabric_channel.h"
#include "transport/discovery/machine.h"

namespace weft::transport {

absl::Status Rail::Open(int peers, bool dispensable) {
  if (permit_ == nullptr) {
    WEFT_ASSIGN_OR_RETURN(permit_, worker_.wiring().endpoints->Take(dispensable));
  }
  WEFT_ASSIGN_OR_RETURN(domain_, worker_.OpenDomain(device_));
  WEFT_ASSIGN_OR_RETURN(
      endpoint_, Endpoint::Open(*domain_, *worker_.wiring().discovery.candidate(device_).info,
                                peers, FabricChannel::kMaxCompletions, worker_.wiring().ports));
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

// libfabric's sockets are bound to an address, which does not bind them to its interface.
void Rail::CheckRoute(const base::Address& peer) {
  if (misrouted_) return;
  const Device& device = worker_.wiring().discovery.candidate(device_);
  const std::string actual = RouteInterface(device.address, peer);
  if (actual.empty() || actual == device.name) return;
  misrouted_ = true;
  base::LogWarningOnce(absl::StrCat("data meant for ", device.name, " leaves by ", actual,
                                    ", as the routing table says. Give ", device.name,
                                    " a table of its own, and select that with `ip rule add from ",
                                    device.address.ToString(), " table N`"));
}

bool Rail::Copy(const Region& from, std::span<const std::byte> source, const Region& to,
                std::byte* target, std::atomic<CopyState>& outcome) {
  in_use_ = true;
  return endpoint_->Copy(from, source, to, target, outcome);
}

}  // namespace weft::transport
