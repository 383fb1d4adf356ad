#ifndef WEFT_CONTROL_SIDECAR_JOB_SERIES_H_
#define WEFT_CONTROL_SIDECAR_JOB_SERIES_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "control/sidecar/watched_process.h"
#include "metrics/page/counters.h"
#include "metrics/report.h"

namespace weft::control {

inline constexpr char kDroppedName[] = "weft_telemetry_dropped_total";
inline constexpr char kDroppedHelp[] =
    "Pages refused, and groups or calls that did not fit in a page.";

// One job's series in one pod. Most are sums over its processes, so that their number stays small,
// and a process that is forgotten leaves its counts behind. Not thread-safe.
class JobSeries {
 public:
  void Retire(const WatchedProcess& process);
  void Collect(const std::string& job, const std::vector<const WatchedProcess*>& processes,
               bool per_peer, metrics::Report& report);

 private:
  void CollectCalls(const metrics::Totals& totals, const metrics::Labels& job,
                    metrics::Report& report);

  metrics::Totals retired_{};
  metrics::CodecBytes retired_codec_bytes_;
  std::map<int, uint64_t> retired_steps_;  // By rank.
  // The first kinds of call to be seen get a histogram each, and the rest share one.
  std::set<size_t> named_;
};

}  // namespace weft::control

#endif  // WEFT_CONTROL_SIDECAR_JOB_SERIES_H_
