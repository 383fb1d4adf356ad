#include "transport/port/worker_pool.h"

#include <algorithm>

#include "base/status.h"
#include "transport/port/worker.h"

namespace weft::transport {

absl::StatusOr<std::shared_ptr<Worker>> WorkerPool::Acquire() {
  const std::scoped_lock lock(mutex_);
  Slot& least = *std::ranges::min_element(workers_, {},
                                          [](const Slot& slot) { return slot.worker.use_count(); });
  std::shared_ptr<Worker> worker = least.worker.lock();
  if (worker == nullptr) {
    WEFT_ASSIGN_OR_RETURN(worker, Worker::Start(wiring_, least.domains));
    least.worker = worker;
  }
  return worker;
}

}  // namespace weft::transport
