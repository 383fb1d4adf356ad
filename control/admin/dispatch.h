#ifndef WEFT_CONTROL_ADMIN_DISPATCH_H_
#define WEFT_CONTROL_ADMIN_DISPATCH_H_

#include <condition_variable>
#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "base/clock.h"
#include "control/proto/jobs.pb.h"

namespace weft::control {

// Orders on their way to sidecars, which fetch them when they report. Thread-safe.
class Dispatch {
 public:
  struct Task {
    uint64_t sidecar = 0;
    v1::Order order;
    std::optional<v1::OrderResult> result;
  };

  // Gives the orders their ids, and blocks until each has its result or the time is up. No order is
  // handed out after that.
  void Run(std::vector<Task>& tasks, Nanos timeout);

  // Takes a sidecar's results and returns its open orders.
  v1::ReportResponse Exchange(const v1::ReportRequest& report);

 private:
  std::mutex mutex_;
  std::condition_variable answered_;
  std::multimap<uint64_t, Task*> open_;  // By sidecar.
};

}  // namespace weft::control

#endif  // WEFT_CONTROL_ADMIN_DISPATCH_H_
