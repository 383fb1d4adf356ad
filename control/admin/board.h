#ifndef WEFT_CONTROL_ADMIN_BOARD_H_
#define WEFT_CONTROL_ADMIN_BOARD_H_

#include <cstdint>
#include <deque>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "control/admin/board_options.h"
#include "control/admin/dispatch.h"
#include "control/admin/job_file.h"
#include "control/proto/jobs.pb.h"
#include "control/ticker.h"
#include "metrics/report.h"

namespace weft::control {

class Meetings;

// What sidecars have reported, and the verdicts on it: the state behind the admin service. The
// coordinator keeps one for all jobs, and each sidecar one for its own pod. Thread-safe.
// control/proto/admin.proto describes the calls.
class Board {
 public:
  // A sidecar has no `meetings`. Otherwise they must outlive the board.
  Board(BoardOptions options, const Meetings* meetings);

  v1::ReportResponse Report(const v1::ReportRequest& report);

  v1::ListJobsResponse ListJobs(const std::string& only);  // Empty for all.
  absl::StatusOr<v1::Job> GetJob(const v1::JobRequest& request);
  absl::StatusOr<v1::Verdict> Why(const v1::JobRequest& request);
  v1::ListEventsResponse ListEvents(const v1::ListEventsRequest& request);
  // These two wait a few seconds for sidecars. Dump returns encoded v1::Processes, by rank.
  absl::StatusOr<std::vector<std::string>> Dump(const v1::JobRequest& request);
  absl::StatusOr<v1::AbortResponse> Abort(const v1::AbortRequest& request);

  // The pods of the sidecars that are reporting, by id: all, or those with running ranks of `job`.
  absl::StatusOr<std::map<uint64_t, std::string>> Pods(const std::string& job);
  Dispatch& dispatch() { return dispatch_; }
  bool is_coordinator() const { return meetings_ != nullptr; }

  void Collect(metrics::Report& report);

 private:
  struct Sidecar {
    std::string pod;
    Nanos heard_at = 0;
  };
  struct Found {
    const JobFile* file = nullptr;
    const JobFile::Attempt* attempt = nullptr;
  };

  void Tick();
  // The rest need mutex_.
  void Judge(const std::string& name, JobFile& file);
  absl::StatusOr<Found> Find(const v1::JobRequest& request);
  void Record(v1::Event event, bool fault);
  // One task for each sidecar that still reports on some of `processes`.
  std::vector<Dispatch::Task> Address(const JobFile& file,
                                      const std::vector<const v1::Process*>& processes,
                                      const v1::Order& order) const;

  const BoardOptions options_;
  const Meetings* const meetings_;
  Dispatch dispatch_;

  std::mutex mutex_;
  std::map<std::string, JobFile> jobs_;
  std::map<uint64_t, Sidecar> sidecars_;
  std::deque<v1::Event> events_;

  Ticker ticker_;
};

}  // namespace weft::control

#endif  // WEFT_CONTROL_ADMIN_BOARD_H_
