#ifndef WEFT_CONTROL_ADMIN_JOB_REGISTRY_H_
#define WEFT_CONTROL_ADMIN_JOB_REGISTRY_H_

#include <cstdint>
#include <map>
#include <mutex>
#include <string>

#include "absl/status/statusor.h"
#include "base/clock.h"
#include "base/ticker.h"
#include "control/admin/dispatch.h"
#include "control/admin/event_log.h"
#include "control/admin/job_file.h"
#include "control/admin/job_registry_options.h"
#include "control/proto/jobs.pb.h"

namespace weft::control {

class Meetings;

// What sidecars have reported, and the verdicts on it. The coordinator keeps one for all jobs, and
// each sidecar one for its own pod. queries.h, orders.h and job_metrics.h answer from it.
// Thread-safe.
class JobRegistry {
 public:
  struct Sidecar {
    std::string pod;
    Nanos heard_at = 0;
  };
  struct Found {
    const JobFile* file = nullptr;
    const JobFile::Attempt* attempt = nullptr;
  };

  // The registry, locked. What it returns is valid only while it lives.
  class View {
   public:
    explicit View(JobRegistry& registry) : registry_(registry), lock_(registry.mutex_) {}

    const std::map<std::string, JobFile>& jobs() const { return registry_.jobs_; }
    // Those that are reporting, by id.
    const std::map<uint64_t, Sidecar>& sidecars() const { return registry_.sidecars_; }
    // With its verdict brought up to date.
    absl::StatusOr<Found> Find(const v1::JobRequest& request) { return registry_.Find(request); }

   private:
    JobRegistry& registry_;
    const std::scoped_lock<std::mutex> lock_;
  };

  // A sidecar has no `meetings`. Otherwise they must outlive the registry.
  JobRegistry(JobRegistryOptions options, const Meetings* meetings);

  v1::ReportResponse Report(const v1::ReportRequest& report);

  const JobRegistryOptions& options() const { return options_; }
  const Meetings* meetings() const { return meetings_; }
  Dispatch& dispatch() { return dispatch_; }
  EventLog& events() { return events_; }

 private:
  void Tick();
  // These two need mutex_.
  void Judge(const std::string& name, JobFile& file);
  absl::StatusOr<Found> Find(const v1::JobRequest& request);

  const JobRegistryOptions options_;
  const Meetings* const meetings_;
  Dispatch dispatch_;
  EventLog events_;

  std::mutex mutex_;
  std::map<std::string, JobFile> jobs_;
  std::map<uint64_t, Sidecar> sidecars_;

  base::Ticker ticker_;
};

}  // namespace weft::control

#endif  // WEFT_CONTROL_ADMIN_JOB_REGISTRY_H_
