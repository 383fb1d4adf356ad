#ifndef WEFT_BASE_TICKER_H_
#define WEFT_BASE_TICKER_H_

#include <functional>
#include <thread>
#include <utility>

#include "absl/synchronization/notification.h"
#include "absl/time/time.h"
#include "base/clock.h"

namespace weft::base {

// A thread that calls `tick`, rests for `period`, and so on until it is destroyed. Declare it after
// the members that `tick` uses.
class Ticker {
 public:
  Ticker(Nanos period, std::function<void()> tick)
      : thread_([this, period, tick = std::move(tick)] {
          do {
            tick();
          } while (!stop_.WaitForNotificationWithTimeout(absl::Nanoseconds(period)));
        }) {}
  ~Ticker() {
    stop_.Notify();
    thread_.join();
  }

 private:
  absl::Notification stop_;
  std::thread thread_;
};

}  // namespace weft::base

#endif  // WEFT_BASE_TICKER_H_
