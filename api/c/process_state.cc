#include "api/c/process_state.h"

#include "api/c/errors.h"
#include "base/status.h"

namespace weft::api {
namespace {

// Runs after the application's exit handlers, which may still use Weft, and before libfabric's.
[[gnu::destructor]] void CloseAtExit() {
  ProcessState* const state = collnet::ProcessWide<ProcessState>::IfMade();
  if (state == nullptr) return;
  Guard("exit", [&] {
    state->CloseAll();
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
  if (collnet::InForkedChild()) return ForkedChildError();
  return collnet::ProcessWide<ProcessState>::Get();
}

absl::StatusOr<std::unique_ptr<ProcessState>> ProcessState::Create(
    const collnet::Settings& settings) {
  return std::unique_ptr<ProcessState>(new ProcessState(settings));
}

absl::StatusOr<transport::Host*> ProcessState::GetHost() {
  return resources_.GetHost(
      [&] { return transport::Host::Create(collnet::ToHostOptions(resources_.settings())); });
}

absl::StatusOr<transport::Loop*> ProcessState::GetLoop() {
  const std::scoped_lock lock(mutex_);
  if (loop_ == nullptr) {
    WEFT_ASSIGN_OR_RETURN(loop_, transport::Loop::Start());
  }
  return loop_.get();
}

absl::StatusOr<agent::Agent*> ProcessState::GetAgent(const control::RendezvousOptions& first) {
  return resources_.GetAgent([&](agent::Identity& identity) {
    if (resources_.settings().sidecar_progress) identity.provider = "sidecar";
    identity.job = first.job;
    if (identity.rank >= 0) return;
    identity.rank = first.rank;
    identity.world_size = first.size;
  });
}

void ProcessState::Track(control::DataPlane* plane, std::function<void()> flush) {
  const std::scoped_lock lock(mutex_);
  live_.emplace_back(plane, std::move(flush));
}

void ProcessState::Forget(control::DataPlane* plane) {
  const std::scoped_lock lock(mutex_);
  std::erase_if(live_, [&](const auto& item) { return item.first == plane; });
}

void ProcessState::CloseAll() {
  if (getpid() != pid_) return;  // Any kind of child, even one that ran no fork handler.
  const std::scoped_lock lock(mutex_);
  for (const auto& [plane, flush] : live_) {
    flush();
    plane->Close();
  }
}

}  // namespace weft::api
