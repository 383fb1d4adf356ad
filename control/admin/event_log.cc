#include "control/admin/event_log.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>

#include "absl/time/clock.h"
#include "absl/time/time.h"
#include "control/admin/json.h"

namespace weft::control {
namespace {

constexpr size_t kMaxEvents = 4096;

}  // namespace

void EventLog::Record(v1::Event event, bool fault) {
  const std::scoped_lock lock(mutex_);
  const absl::Time now = absl::Now();
  event.set_id(
      std::max<uint64_t>(absl::ToUnixMicros(now), events_.empty() ? 0 : events_.back().id() + 1));
  event.set_time(absl::FormatTime("%Y-%m-%dT%H:%M:%E3SZ", now, absl::UTCTimeZone()));
  if (on_event_) on_event_({ToJson(event), event.verdict(), event.summary(), fault});
  if (events_.size() == kMaxEvents) events_.pop_front();
  events_.push_back(std::move(event));
}

v1::ListEventsResponse EventLog::List(const v1::ListEventsRequest& request,
                                      const rpc::Scope& scope) {
  const std::string job = scope.Qualify(request.job());
  v1::ListEventsResponse response;
  const std::scoped_lock lock(mutex_);
  for (const v1::Event& event : events_) {
    if (event.id() > request.after() && scope.Covers(event.job()) &&
        (job.empty() || job == event.job())) {
      *response.add_events() = event;
    }
  }
  return response;
}

}  // namespace weft::control
