#ifndef WEFT_CONTROL_CLIENT_PROCESS_STATE_H_
#define WEFT_CONTROL_CLIENT_PROCESS_STATE_H_

#include <atomic>
#include <memory>
#include <mutex>
#include <vector>

#include "absl/status/statusor.h"
#include "collnet/agent/agent.h"
#include "collnet/settings.h"
#include "control/client/data_plane.h"
#include "control/client/rendezvous.h"
#include "transport/host.h"

namespace weft::control {

// What a call made in a forked child returns.
[[gnu::cold]] absl::Status ForkedChildError();

// What a process's communicators share. Thread-safe, and never destroyed: the application's threads
// may outlive static destructors.
class ProcessState {
 public:
  // Fails in a child that was forked after the first call, where neither gRPC nor libfabric is
  // safe.
  static absl::StatusOr<ProcessState*> Get();

  // Made on first use. A failure is not remembered: the interface may come up later.
  absl::StatusOr<transport::Host*> GetHost(const collnet::Settings& settings);

  // Made on first use: the loop that feeds the sidecar, when that runs the data plane.
  absl::StatusOr<transport::Loop*> GetLoop();
  // Made on first use, after GetHost if that is needed. The first communicator gives the process
  // its job, and its rank if no launcher has.
  absl::StatusOr<agent::Agent*> GetAgent(const collnet::Settings& settings,
                                         const RendezvousOptions& first);

  // Those that are still tracked when the process exits are closed, so that peers get their data.
  void Track(DataPlane* plane);
  void Forget(DataPlane* plane);
  void CloseAll();

  // How many unnamed communicators have met their peers.
  std::atomic<int> unnamed{0};

 private:
  std::mutex mutex_;
  std::unique_ptr<transport::Host> host_;
  std::unique_ptr<transport::Loop> loop_;
  std::unique_ptr<agent::Agent> agent_;
  std::vector<DataPlane*> live_;
};

}  // namespace weft::control

#endif  // WEFT_CONTROL_CLIENT_PROCESS_STATE_H_
