#ifndef WEFT_TRANSPORT_LOOP_MAILBOX_H_
#define WEFT_TRANSPORT_LOOP_MAILBOX_H_

#include <sys/eventfd.h>

#include <atomic>
#include <mutex>
#include <utility>
#include <vector>

#include "base/fd.h"
#include "transport/loop/task.h"

namespace weft::transport {

// Carries items from one progress loop to another, and wakes that one if it sleeps.
template <typename T>
class Mailbox {
 public:
  void Put(const T& item) {
    const std::scoped_lock lock(mutex_);
    items_.push_back(item);
    full_.store(true, std::memory_order_release);
    if (std::exchange(asleep_, false)) rung_ = eventfd_write(bell_.get(), 1) == 0;
  }

  // The rest are for the receiving loop. Take's result is valid until the next.
  const std::vector<T>& Take() {
    taken_.clear();
    if (full_.load(std::memory_order_acquire)) {
      const std::scoped_lock lock(mutex_);
      full_.store(false, std::memory_order_relaxed);
      asleep_ = false;
      taken_.swap(items_);
    }
    return taken_;
  }

  void PrepareSleep(SleepPlan& plan) {
    const std::scoped_lock lock(mutex_);
    if (eventfd_t count = 0; std::exchange(rung_, false)) eventfd_read(bell_.get(), &count);
    asleep_ = true;
    plan.fds.push_back(bell_.get());
    plan.briefly |= !bell_.valid();
  }

 private:
  const base::Fd bell_{eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
  std::mutex mutex_;
  std::vector<T> items_;
  std::atomic<bool> full_{false};
  bool asleep_ = false;
  bool rung_ = false;
  std::vector<T> taken_;
};

}  // namespace weft::transport

#endif  // WEFT_TRANSPORT_LOOP_MAILBOX_H_
