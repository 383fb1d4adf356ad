// From what the ranks of one attempt last reported to the one cause that explains it. Pure.
#ifndef WEFT_CONTROL_DIAGNOSIS_DIAGNOSE_H_
#define WEFT_CONTROL_DIAGNOSIS_DIAGNOSE_H_

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "control/proto/jobs.pb.h"

namespace weft::diagnosis {

inline constexpr char kHealthy[] = "healthy";
inline constexpr char kDead[] = "dead";
inline constexpr char kFrozen[] = "frozen";
inline constexpr char kLate[] = "late";
inline constexpr char kMismatch[] = "mismatch";
inline constexpr char kLinkDown[] = "link_down";
inline constexpr char kSlow[] = "slow";
inline constexpr char kStuck[] = "stuck";
inline constexpr char kDeadlock[] = "deadlock";
inline constexpr char kUnmet[] = "unmet";
inline constexpr char kAborted[] = "aborted";
inline constexpr char kNoReducer[] = "no_reducer";
inline constexpr char kUnknown[] = "unknown";

// The causes of kSlow.
inline constexpr char kCompute[] = "compute";
inline constexpr char kLink[] = "link";
inline constexpr char kReducer[] = "reducer";

// Whether a verdict says that the job cannot go on.
inline bool IsFault(const v1::Verdict& verdict) {
  return verdict.verdict() != kHealthy && verdict.verdict() != kSlow &&
         verdict.verdict() != kUnknown;
}

// A report older than this many seconds says nothing of the present.
inline constexpr double kStale = 2.5;

// Ranks may take this many times the patience to meet, since they do not start together.
inline constexpr double kStartFactor = 5;

// A communicator whose ranks are still arriving at the coordinator.
struct Joining {
  std::string name;
  int size = 0;
  std::vector<int> missing;
  double seconds = 0;
};

struct Evidence {
  std::vector<const v1::Process*> processes;
  std::vector<Joining> joinings;
  // Seconds for which a wait is normal.
  double patience = 2;
  // Of the same job, under another WEFT_ATTEMPT.
  std::vector<const v1::Process*> others;
  // The ranks whose link was down at the last look.
  std::vector<int> cut_off;
};

// Safe on any field values. Leaves the verdict's job and attempt unset.
v1::Verdict Diagnose(const Evidence& evidence);

// The same for an attempt that is watched over time. A hang usually ends with a watchdog or an
// operator killing ranks that did nothing wrong, so the fault that stood before is kept as the
// cause. `standing` is that memory: start it empty, and pass it to each call.
v1::Verdict Diagnose(const Evidence& evidence, std::optional<v1::Verdict>& standing);

// By rank, the share of the last second for which the others of a communicator waited for it.
std::map<int, double> BlockedShares(const Evidence& evidence);

}  // namespace weft::diagnosis

#endif  // WEFT_CONTROL_DIAGNOSIS_DIAGNOSE_H_
