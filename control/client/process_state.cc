#include "control/client/process_state.h"

#include <unistd.h>

#include "absl/base/no_destructor.h"
#include "collnet/agent/identity.h"
#include "control/client/errors.h"
#include "transport/os/status.h"

namespace weft::control {
namespace {

// The process that first used the library, or 0.
std::atomic<pid_t> owner{0};

ProcessState& State() {
  static absl::NoDestructor<ProcessState> state;
  return *state;
}

// Runs after the application's exit handlers, which may still use Weft, and before libfabric's.
[[gnu::destructor]] void CloseAtExit() {
  if (owner.load() != getpid()) return;
  Guard("exit", [] {
    State().CloseAll();
    return absl::OkStatus();
  });
}

}  // namespace

absl::Status ForkedChildError() {
  return absl::InvalidArgumentError(
      "this process was forked from one that uses Weft; call Weft in the parent, or fork before "
      "the first weft_comm_create");
}

absl::StatusOr<ProcessState*> ProcessState::Get() {
  pid_t first = 0;
  if (!owner.compare_exchange_strong(first, getpid()) && first != getpid()) {
    return ForkedChildError();
  }
  return &State();
}

absl::StatusOr<transport::Host*> ProcessState::GetHost(const collnet::Settings& settings) {
  const std::scoped_lock lock(mutex_);
  if (host_ == nullptr) {
    WEFT_ASSIGN_OR_RETURN(host_, transport::Host::Create(collnet::ToHostOptions(settings)));
  }
  return host_.get();
}

absl::StatusOr<transport::Loop*> ProcessState::GetLoop() {
  const std::scoped_lock lock(mutex_);
  if (loop_ == nullptr) {
    WEFT_ASSIGN_OR_RETURN(loop_, transport::Loop::Start());
  }
  return loop_.get();
}

absl::StatusOr<agent::Agent*> ProcessState::GetAgent(const collnet::Settings& settings,
                                                     const RendezvousOptions& first) {
  const std::scoped_lock lock(mutex_);
  if (agent_ == nullptr) {
    agent::Identity identity = agent::MakeIdentity(
        settings,
        host_ != nullptr ? host_->discovery() : transport::Discovery{.provider = "sidecar"});
    identity.job = first.job;
    if (identity.rank < 0) {
      identity.rank = first.rank;
      identity.world_size = first.size;
    }
    WEFT_ASSIGN_OR_RETURN(agent_, agent::Agent::Start(settings.sidecar, std::move(identity)));
  }
  return agent_.get();
}

void ProcessState::Track(DataPlane* plane) {
  const std::scoped_lock lock(mutex_);
  live_.push_back(plane);
}

void ProcessState::Forget(DataPlane* plane) {
  const std::scoped_lock lock(mutex_);
  std::erase(live_, plane);
}

void ProcessState::CloseAll() {
  const std::scoped_lock lock(mutex_);
  for (DataPlane* plane : live_) plane->Close();
}

}  // namespace weft::control
