#include "transport/worker.h"

#include <algorithm>
#include <utility>

#include "transport/fabric/domain.h"
#include "transport/host_port.h"
#include "transport/os/status.h"

namespace weft::transport {

absl::StatusOr<std::shared_ptr<Worker>> Worker::Start(Wiring wiring) {
  WEFT_ASSIGN_OR_RETURN(std::unique_ptr<Loop> loop, Loop::Start(wiring.discovery.near_cpus));
  return std::shared_ptr<Worker>(new Worker(std::move(wiring), std::move(loop)));
}

Worker::Worker(Wiring wiring, std::unique_ptr<Loop> loop)
    : wiring_(std::move(wiring)),
      domains_(wiring_.discovery.devices.size()),
      loop_(std::move(loop)) {}

Worker::~Worker() = default;

absl::StatusOr<Domain*> Worker::OpenDomain(size_t device) {
  if (domains_[device] == nullptr) {
    WEFT_ASSIGN_OR_RETURN(domains_[device], Domain::Open(wiring_.discovery.devices[device]));
  }
  return domains_[device].get();
}

absl::StatusOr<std::unique_ptr<Port>> Worker::OpenPort(const PortOptions& options) {
  return HostPort::Open(*this, options);
}

absl::StatusOr<std::shared_ptr<Worker>> WorkerPool::Acquire() {
  const std::scoped_lock lock(mutex_);
  std::weak_ptr<Worker>& least =
      *std::ranges::min_element(workers_, {}, &std::weak_ptr<Worker>::use_count);
  std::shared_ptr<Worker> worker = least.lock();
  if (worker == nullptr) {
    WEFT_ASSIGN_OR_RETURN(worker, Worker::Start(wiring_));
    least = worker;
  }
  return worker;
}

}  // namespace weft::transport
