#ifndef WEFT_CONTROL_SIDECAR_POD_H_
#define WEFT_CONTROL_SIDECAR_POD_H_

#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "base/clock.h"
#include "base/fd.h"
#include "collnet/agent/messages.h"
#include "control/proto/jobs.pb.h"
#include "control/sidecar/job_series.h"
#include "control/sidecar/watched_process.h"
#include "metrics/report.h"

namespace weft::control {

// The processes that have announced themselves to one sidecar, living and dead. Every question
// reads their pages afresh, and a page that makes no sense is dropped and counted. Thread-safe.
class Pod {
 public:
  struct Options {
    std::string default_job;
    Nanos lifetime = 0;  // Of a process that has ended.
    bool per_peer = false;
  };

  explicit Pod(Options options) : options_(std::move(options)) {}

  // Returns the process's job.
  absl::StatusOr<std::string> Attach(agent::Announce announce, const base::Fd& page);
  std::string JobOf(const agent::Identity& identity) const;
  void Reidentify(uint64_t incarnation, agent::Identity identity);
  void SetLink(uint64_t incarnation, const agent::LinkReport& report);
  void NoteStopping(const agent::Stopping& stopping);
  void End(uint64_t incarnation);

  // Whether there have been processes, and all have ended.
  bool Finished();
  std::vector<v1::Process> Summaries();
  // Nothing if the process is not known.
  std::optional<v1::Process> Records(uint64_t incarnation);
  std::set<uint64_t> EndedBadly();
  void Collect(metrics::Report& report);

 private:
  using Processes = std::list<std::unique_ptr<WatchedProcess>>;

  // These need mutex_.
  WatchedProcess* Find(uint64_t incarnation);
  void Refresh();
  Processes::iterator Retire(Processes::iterator process);
  absl::Status Drop(const absl::Status& why);

  const Options options_;
  std::mutex mutex_;
  Processes processes_;  // Oldest first.
  std::map<std::string, JobSeries> series_;
  uint64_t dropped_pages_ = 0;
  bool used_ = false;
};

}  // namespace weft::control

#endif  // WEFT_CONTROL_SIDECAR_POD_H_
