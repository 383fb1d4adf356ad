#ifndef WEFT_CONTROL_ADMIN_EVENT_LOG_H_
#define WEFT_CONTROL_ADMIN_EVENT_LOG_H_

#include <deque>
#include <functional>
#include <mutex>
#include <utility>

#include "control/admin/job_registry_options.h"
#include "control/proto/jobs.pb.h"
#include "control/rpc/scope.h"

namespace weft::control {

// The latest changes of verdict, and aborts. Thread-safe.
class EventLog {
 public:
  // `on_event` may be empty.
  explicit EventLog(std::function<void(const JobEvent&)> on_event)
      : on_event_(std::move(on_event)) {}

  // Gives the event its id and its time.
  void Record(v1::Event event, bool fault);
  v1::ListEventsResponse List(const v1::ListEventsRequest& request, const rpc::Scope& scope = {});

 private:
  const std::function<void(const JobEvent&)> on_event_;
  std::mutex mutex_;
  std::deque<v1::Event> events_;
};

}  // namespace weft::control

#endif  // WEFT_CONTROL_ADMIN_EVENT_LOG_H_
