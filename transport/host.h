#ifndef WEFT_TRANSPORT_HOST_H_
#define WEFT_TRANSPORT_HOST_H_

#include <memory>
#include <optional>

#include "absl/status/statusor.h"
#include "transport/discovery/discovery.h"
#include "transport/port/worker_pool.h"

namespace weft::transport {

struct HostOptions {
  DiscoveryOptions discovery;
  // The most progress threads to start. 0 means a small share of the usable CPUs.
  int threads = 0;
  // Rails on each device, and threads that poll a port's rails after the first. Unless given, there
  // are as many as tcp needs to fill the links.
  std::optional<int> rails_per_device;
  std::optional<int> lane_threads;
  // The most strands for one group. Unless given, as many as tcp needs and the CPUs allow.
  std::optional<int> strands;
  int local_ranks = 1;  // The processes that share this one's CPUs.
  base::PortRange ports;
};

// A process's devices and progress threads. Thread-safe.
class Host {
 public:
  // Runs discovery and logs its choice. Opens no device and starts no thread.
  static absl::StatusOr<std::unique_ptr<Host>> Create(const HostOptions& options);

  const Wiring& wiring() const { return workers_.wiring(); }
  const Discovery& discovery() const { return wiring().discovery; }
  int threads() const { return workers_.size(); }
  int strands() const { return strand_workers_.size() + 1; }

  // It stops when its last user lets go, and may outlive the host.
  absl::StatusOr<std::shared_ptr<Worker>> AcquireWorker() { return workers_.Acquire(); }

  // The same, for a group's strands after the first. These never take another loop's lock.
  absl::StatusOr<std::shared_ptr<Worker>> AcquireStrandWorker() {
    return strand_workers_.Acquire();
  }

 private:
  Host(Wiring wiring, int threads, int strands);

  WorkerPool workers_;
  WorkerPool strand_workers_;
};

}  // namespace weft::transport

#endif  // WEFT_TRANSPORT_HOST_H_
