#ifndef WEFT_TRANSPORT_PORT_WORKER_POOL_H_
#define WEFT_TRANSPORT_PORT_WORKER_POOL_H_

#include <memory>
#include <mutex>
#include <vector>

#include "absl/status/statusor.h"
#include "base/process.h"
#include "transport/discovery/discovery.h"
#include "transport/port/endpoint_quota.h"

namespace weft::transport {

class Domain;
class Worker;

// What the workers of a process share.
struct Wiring {
  Discovery discovery;
  int rails_per_device = 1;  // Rails on each device.
  base::PortRange ports;
  base::CpuPool cpu_pool;
  std::shared_ptr<EndpointQuota> endpoints;
};

// By device; null until first used. One worker at a time uses them.
using Domains = std::vector<std::shared_ptr<Domain>>;

// Up to so many workers, each running only while it is used. Thread-safe.
class WorkerPool {
 public:
  WorkerPool(Wiring wiring, int size) : wiring_(std::move(wiring)), workers_(size) {}

  const Wiring& wiring() const { return wiring_; }
  int size() const { return static_cast<int>(workers_.size()); }
  // The one with the fewest users. It may outlive the pool.
  absl::StatusOr<std::shared_ptr<Worker>> Acquire();
  // The one with that index, modulo the size.
  absl::StatusOr<std::shared_ptr<Worker>> Acquire(size_t index);

 private:
  // Domains stay open for the next worker. tcp allocates 16 MiB for each, and making them again and
  // again would fragment the host's heap.
  struct Slot {
    std::weak_ptr<Worker> worker;
    std::shared_ptr<Domains> domains = std::make_shared<Domains>();
  };

  absl::StatusOr<std::shared_ptr<Worker>> Use(Slot& slot);

  const Wiring wiring_;
  std::mutex mutex_;
  std::vector<Slot> workers_;
};

}  // namespace weft::transport

#endif  // WEFT_TRANSPORT_PORT_WORKER_POOL_H_
