#ifndef WEFT_TRANSPORT_HOST_H_
#define WEFT_TRANSPORT_HOST_H_

#include <memory>
#include <mutex>
#include <vector>

#include "absl/status/statusor.h"
#include "transport/discovery/discovery.h"

namespace weft::transport {

class Worker;

struct HostOptions {
  DiscoveryOptions discovery;
  // The most progress threads to start. 0 means a small share of the usable CPUs.
  int threads = 0;
};

// A process's devices and progress threads. Thread-safe.
class Host {
 public:
  // Runs discovery and logs its choice. Opens no device and starts no thread.
  static absl::StatusOr<std::unique_ptr<Host>> Create(const HostOptions& options);

  const Discovery& discovery() const { return discovery_; }
  int threads() const { return static_cast<int>(workers_.size()); }

  // The worker with the fewest users, started if need be. It stops when its last user lets go, and
  // may outlive the host.
  absl::StatusOr<std::shared_ptr<Worker>> AcquireWorker();

 private:
  Host(Discovery discovery, int threads) : discovery_(std::move(discovery)), workers_(threads) {}

  const Discovery discovery_;
  std::mutex mutex_;
  std::vector<std::weak_ptr<Worker>> workers_;
};

}  // namespace weft::transport

#endif  // WEFT_TRANSPORT_HOST_H_
