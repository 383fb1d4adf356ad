#include "transport/port/rail.h"

#include "base/status.h"
#include "transport/channel/fabric_channel.h"

namespace weft::transport {

absl::Status Rail::Open(int peers, base::PortRange ports) {
  const auto lock = Lock();
  WEFT_ASSIGN_OR_RETURN(domain_, worker_.OpenDomain(device_));
  WEFT_ASSIGN_OR_RETURN(endpoint_,
                        Endpoint::Open(*domain_, peers, FabricChannel::kMaxCompletions, ports));
  if (helper_ != nullptr) relay_ = std::make_unique<Relay>(helper_->loop(), *endpoint_, peers);
  return absl::OkStatus();
}

void Rail::Close() {
  const auto lock = Lock();
  in_use_ = false;
  relay_.reset();
  endpoint_.reset();
}

absl::StatusOr<Lane*> Rail::AddLane(int peer_index, const Endpoint::Name& peer, int index_there) {
  const auto lock = Lock();
  WEFT_ASSIGN_OR_RETURN(Lane* const lane, endpoint_->AddLane(peer_index, peer, index_there));
  in_use_ = true;
  return relay_ != nullptr ? relay_->Wrap(*lane, peer_index) : lane;
}

absl::StatusOr<std::shared_ptr<Region>> Rail::Register(const Memory& memory, uint64_t access) {
  const auto lock = Lock();
  WEFT_ASSIGN_OR_RETURN(std::unique_ptr<FabricRegion> region, endpoint_->Register(memory, access));
  return std::shared_ptr<Region>(region.release(), [helper = helper_](const Region* ended) {
    std::unique_lock<Loop> domain_lock;
    if (helper != nullptr) domain_lock = std::unique_lock(helper->loop());
    delete ended;
  });
}

bool Rail::Copy(const Region& from, std::span<const std::byte> source, const Region& to,
                std::byte* target, std::atomic<CopyState>& outcome) {
  const auto lock = Lock();
  if (helper_ != nullptr) helper_->loop().Kick();
  in_use_ = true;
  return endpoint_->Copy(from, source, to, target, outcome);
}

void Rail::PrepareSleep(SleepPlan& plan) {
  if (!in_use_) return;
  if (relay_ != nullptr) {
    relay_->PrepareOwnerSleep(plan);
  } else {
    endpoint_->PrepareSleep(plan);
  }
}

}  // namespace weft::transport
