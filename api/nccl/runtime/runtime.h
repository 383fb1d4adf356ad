#ifndef WEFT_API_NCCL_RUNTIME_RUNTIME_H_
#define WEFT_API_NCCL_RUNTIME_RUNTIME_H_

#include <atomic>
#include <memory>
#include <mutex>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "api/nccl/runtime/devices.h"
#include "collnet/agent/agent.h"
#include "collnet/process_wide.h"
#include "collnet/settings.h"
#include "transport/host.h"

namespace weft::nccl {

// What all of a process's communicators share. Thread-safe.
//
// It is made by the first init and never destroyed, and the library is linked so that dlclose
// leaves it in place: NCCL's threads may still run while the process exits, and counters should
// carry on from one communicator to the next. Progress threads end with their last user.
class Runtime {
 public:
  // The tuner and the profiler run even if NCCL uses another network, so they open none.
  static absl::StatusOr<Runtime*> Get() { return collnet::ProcessWide<Runtime>::Get(); }
  static absl::StatusOr<Runtime*> WithNetwork();
  // Counts a training step, unless there is no runtime yet.
  static void MarkStep();

  const collnet::Settings& settings() const { return resources_.settings(); }
  agent::Agent& agent() const { return *agent_; }
  // This process's rank in the job, or -1.
  int rank() const { return rank_.load(); }
  // False without a network.
  bool UsesRdma() const { return rdma_.load(); }

  // Only with a network.
  transport::Host& host() const { return *host_; }
  const std::vector<NetDevice>& devices() const { return devices_; }
  bool offers_collnet() const { return offers_collnet_; }
  absl::Status CheckDevice(int device) const;

  // These tell the sidecar which tables NCCL uses: a user's own tuner or profiler displaces Weft's.
  void NoteNetVersion(int version);
  void NoteTuner();
  void NoteNoCollNet(std::string_view reason);  // Replaces the last reason.
  void NoteLanes(const std::vector<std::string>& lanes);
  // Also takes the job's ranks from the first communicator that is as large as any so far, and as
  // the launcher's WORLD_SIZE. Returns whether this one's ranks are the job's.
  bool NoteProfiler(int rank, int size);

 private:
  friend class collnet::ProcessWide<Runtime>;

  static absl::StatusOr<std::unique_ptr<Runtime>> Create(const collnet::Settings& settings);
  explicit Runtime(const collnet::Settings& settings) : resources_(settings) {}

  absl::StatusOr<std::unique_ptr<transport::Host>> CreateHost();

  collnet::ProcessResources resources_;
  agent::Agent* agent_ = nullptr;
  std::atomic<int> rank_{-1};
  std::atomic<bool> rdma_{false};

  std::mutex mutex_;
  transport::Host* host_ = nullptr;
  std::vector<NetDevice> devices_;
  bool offers_collnet_ = false;
  int largest_communicator_ = 0;
};

}  // namespace weft::nccl

#endif  // WEFT_API_NCCL_RUNTIME_RUNTIME_H_
