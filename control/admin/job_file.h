#ifndef WEFT_CONTROL_ADMIN_JOB_FILE_H_
#define WEFT_CONTROL_ADMIN_JOB_FILE_H_

#include <algorithm>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/clock.h"
#include "control/diagnosis/diagnose.h"
#include "control/proto/jobs.pb.h"

namespace weft::control {

// A sidecar that has not reported for this long is taken to have gone.
inline constexpr auto kSidecarTimeout = static_cast<Nanos>(diagnosis::kStale * kSecond);

inline bool Running(const v1::Process* process) { return process->state() == v1::Process::RUNNING; }

// All that is known under one job name: each process's last report, and a verdict for each of the
// last few attempts. Not thread-safe.
class JobFile {
 public:
  struct Entry {
    v1::Process process;
    uint64_t sidecar = 0;
    // By this host's clock.
    Nanos heard_at = 0;
    Nanos started_at = 0;
    // An encoded v1::Process with all its calls, or empty.
    std::string records;
    Nanos records_at = 0;
  };

  struct Attempt {
    int number = 0;
    std::vector<const v1::Process*> processes;  // Into the entries; never empty.
    v1::Verdict verdict;
    std::optional<v1::Verdict> standing;
    // How many processes it had when it was judged well after the last had ended. Ages jitter from
    // report to report, so judging it again could only change the order of their ends.
    size_t closed_with = 0;
    std::optional<Nanos> straggling_since;

    std::vector<const v1::Process*> ByRank() const {
      std::vector<const v1::Process*> sorted = processes;
      std::ranges::stable_sort(sorted, {}, &v1::Process::rank);
      return sorted;
    }
  };

  // The communicators that are forming for a value of WEFT_ATTEMPT.
  using Joinings = std::function<std::vector<diagnosis::Joining>(const std::string& attempt)>;

  void Put(uint64_t sidecar, const v1::Process& process, bool records, Nanos now);
  // Brings the attempts up to date, and returns the verdicts that changed.
  std::vector<v1::Verdict> Judge(Nanos now, double patience, const Joinings& joinings);

  // Oldest first, as of the last Judge.
  const std::vector<Attempt>& attempts() const { return attempts_; }
  const std::map<uint64_t, Entry>& entries() const { return entries_; }
  // When a running process was last reported, or else the first report came.
  Nanos active_at() const { return active_at_; }
  // By rank, for how long it has kept others waiting.
  const std::map<int, double>& blocked_seconds() const { return blocked_seconds_; }

 private:
  void Regroup();

  std::map<uint64_t, Entry> entries_;  // By incarnation.
  std::vector<Attempt> attempts_;
  int attempts_seen_ = 0;
  Nanos forgotten_before_ = INT64_MIN;
  Nanos heard_at_ = 0;
  Nanos active_at_ = 0;
  Nanos judged_at_ = 0;
  std::map<int, double> blocked_seconds_;
};

}  // namespace weft::control

#endif  // WEFT_CONTROL_ADMIN_JOB_FILE_H_
