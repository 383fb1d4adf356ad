#ifndef WEFT_API_C_PROCESS_STATE_H_
#define WEFT_API_C_PROCESS_STATE_H_

#include <unistd.h>

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "collnet/agent/agent.h"
#include "collnet/process_wide.h"
#include "collnet/settings.h"
#include "control/client/data_plane.h"
#include "control/client/rendezvous.h"
#include "transport/host.h"

namespace weft::api {

// What a call made in a forked child returns.
[[gnu::cold]] absl::Status ForkedChildError();

// What a process's communicators share. Thread-safe.
class ProcessState {
 public:
  // Fails in a child that was forked after the first call.
  static absl::StatusOr<ProcessState*> Get();

  // As on ProcessResources.
  absl::StatusOr<transport::Host*> GetHost();

  // Made on first use: the loop that feeds the sidecar, when that runs the data plane.
  absl::StatusOr<transport::Loop*> GetLoop();
  // The first communicator gives the process its job, and its rank if no launcher has.
  absl::StatusOr<agent::Agent*> GetAgent(const control::RendezvousOptions& first);

  // Those that are still tracked when the process exits are closed, so that peers get their data.
  // `flush` runs first.
  void Track(control::DataPlane* plane, std::function<void()> flush);
  void Forget(control::DataPlane* plane);
  void CloseAll();

  // How many unnamed communicators have met their peers.
  std::atomic<int> unnamed{0};

 private:
  friend class collnet::ProcessWide<ProcessState>;

  static absl::StatusOr<std::unique_ptr<ProcessState>> Create(const collnet::Settings& settings);
  explicit ProcessState(const collnet::Settings& settings) : resources_(settings) {}

  collnet::ProcessResources resources_;
  std::mutex mutex_;
  std::unique_ptr<transport::Loop> loop_;

  std::vector<std::pair<control::DataPlane*, std::function<void()>>> live_;
  const pid_t pid_ = getpid();
};

}  // namespace weft::api

#endif  // WEFT_API_C_PROCESS_STATE_H_
