#include "transport/host.h"

#include <algorithm>
#include <utility>

#include "metrics/log.h"
#include "transport/os/process.h"
#include "transport/os/status.h"
#include "transport/worker.h"

namespace weft::transport {

absl::StatusOr<std::unique_ptr<Host>> Host::Create(const HostOptions& options) {
  WEFT_ASSIGN_OR_RETURN(Discovery discovery, Discover(options.discovery));
  metrics::LogInfo(Describe(discovery));
  // Most of a trainer's cores belong to its data loaders.
  const int share = std::clamp(static_cast<int>(os::UsableCpus() / 4), 1, 4);
  return std::unique_ptr<Host>(
      new Host(std::move(discovery), options.threads > 0 ? options.threads : share));
}

absl::StatusOr<std::shared_ptr<Worker>> Host::AcquireWorker() {
  const std::scoped_lock lock(mutex_);
  std::weak_ptr<Worker>& least =
      *std::ranges::min_element(workers_, {}, &std::weak_ptr<Worker>::use_count);
  std::shared_ptr<Worker> worker = least.lock();
  if (worker == nullptr) {
    WEFT_ASSIGN_OR_RETURN(worker, Worker::Start(discovery_.devices));
    least = worker;
  }
  return worker;
}

}  // namespace weft::transport
