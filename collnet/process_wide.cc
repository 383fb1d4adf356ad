#include "collnet/process_wide.h"

#include <cstdint>
#include <utility>

#include "base/fd.h"
#include "collnet/agent/identity.h"

namespace weft::collnet {
namespace {

constexpr int64_t kUnclaimed = -1;

std::atomic<int64_t> claimed_generation{kUnclaimed};

}  // namespace

void ClaimProcess() {
  base::CountForks();
  int64_t expected = kUnclaimed;
  claimed_generation.compare_exchange_strong(expected, base::ForkGeneration());
}

bool InForkedChild() {
  const int64_t generation = claimed_generation.load(std::memory_order_relaxed);
  return generation != kUnclaimed && generation != base::ForkGeneration();
}

absl::StatusOr<transport::Host*> ProcessResources::GetHost(
    absl::FunctionRef<absl::StatusOr<std::unique_ptr<transport::Host>>()> create) {
  const std::scoped_lock lock(mutex_);
  if (host_ != nullptr) return host_.get();
  WEFT_ASSIGN_OR_RETURN(host_, create());
  if (agent_ != nullptr) {
    agent_->SetLinkSpeed(host_->mbps());
    const agent::Identity found = agent::MakeIdentity(settings_, host_->discovery());
    agent_->Update([&](agent::Identity& identity) {
      identity.provider = found.provider;
      identity.interfaces = found.interfaces;
    });
  }
  return host_.get();
}

absl::StatusOr<agent::Agent*> ProcessResources::GetAgent(
    absl::FunctionRef<void(agent::Identity&)> describe) {
  const std::scoped_lock lock(mutex_);
  if (agent_ != nullptr) return agent_.get();
  agent::Identity identity = agent::MakeIdentity(
      settings_, host_ != nullptr ? host_->discovery() : transport::Discovery());
  describe(identity);
  WEFT_ASSIGN_OR_RETURN(agent_, agent::Agent::Start(settings_.sidecar, std::move(identity)));
  if (host_ != nullptr) agent_->SetLinkSpeed(host_->mbps());
  return agent_.get();
}

}  // namespace weft::collnet
