#include "transport/port/worker_pool.h"

#include <algorithm>

#include "base/status.h"
#include "transport/port/worker.h"

namespace weft::transport {

absl::StatusOr<std::shared_ptr<Worker>> WorkerPool::Acquire() {
  const std::scoped_lock lock(mutex_);
  return Use(*std::ranges::min_element(workers_, {},
                                       [](const Slot& slot) { return slot.worker.use_count(); }));
}

absl::StatusOr<std::shared_ptr<Worker>> WorkerPool::Acquire(size_t index) {
  const std::scoped_lock lock(mutex_);
  return Use(workers_[index % workers_.size()]);
}

absl::StatusOr<std::shared_ptr<Worker>> WorkerPool::Use(Slot& slot) {
  std::shared_ptr<Worker> worker = slot.worker.lock();
  if (worker == nullptr) {
    WEFT_ASSIGN_OR_RETURN(worker, Worker::Start(wiring_, slot.domains));
    slot.worker = worker;
  }
  return worker;
}

}  // namespace weft::transport
