// What libweft, or the NCCL plugin, keeps once for its process. Each library has its own copy.
#ifndef WEFT_COLLNET_PROCESS_WIDE_H_
#define WEFT_COLLNET_PROCESS_WIDE_H_

#include <atomic>
#include <memory>
#include <mutex>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "base/status.h"
#include "collnet/agent/agent.h"
#include "collnet/settings.h"
#include "transport/host.h"

namespace weft::collnet {

// Notes the process that the library's state belongs to. Only the first call counts.
void ClaimProcess();
// True in a child that was forked after that, where the library's threads are gone, its locks may
// be held for ever, and neither gRPC nor libfabric is safe.
bool InForkedChild();

// The devices and the agent that a process's communicators share. Each is made on first use, in
// either order. A failure is not remembered: an interface may come up later. Thread-safe.
class ProcessResources {
 public:
  // `settings` must outlive it.
  explicit ProcessResources(const Settings& settings) : settings_(settings) {}

  const Settings& settings() const { return settings_; }
  // `create` makes the host, if there is none.
  absl::StatusOr<transport::Host*> GetHost(
      absl::FunctionRef<absl::StatusOr<std::unique_ptr<transport::Host>>()> create);
  // `describe` adds to what the settings and the host say of the process, if there is no agent.
  absl::StatusOr<agent::Agent*> GetAgent(absl::FunctionRef<void(agent::Identity&)> describe);

 private:
  const Settings& settings_;
  std::mutex mutex_;
  std::unique_ptr<transport::Host> host_;
  std::unique_ptr<agent::Agent> agent_;
};

// A library's one `State`, which `State::Create(settings)` makes on first use. It is never
// destroyed, since the host's threads may outlive static destructors. Thread-safe, but not for a
// forked child.
template <typename State>
class ProcessWide {
 public:
  static absl::StatusOr<State*> Get() {
    ClaimProcess();
    const std::scoped_lock lock(mutex_);
    if (state_ == nullptr) {
      const absl::StatusOr<Settings>& settings = ProcessSettings();
      WEFT_RETURN_IF_ERROR(settings.status());
      WEFT_ASSIGN_OR_RETURN(std::unique_ptr<State> state, State::Create(*settings));
      state_ = state.release();
    }
    return state_.load();
  }
  // Or null.
  static State* IfMade() { return state_; }

 private:
  static inline std::mutex mutex_;
  static inline std::atomic<State*> state_{nullptr};
};

}  // namespace weft::collnet

#endif  // WEFT_COLLNET_PROCESS_WIDE_H_
