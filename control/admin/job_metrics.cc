#include "control/admin/job_metrics.h"

#include <algorithm>
#include <cstddef>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/release.h"
#include "control/admin/job_registry.h"
#include "control/admin/queries.h"
#include "control/coordinator/meetings.h"

namespace weft::control {
namespace {

constexpr size_t kMaxBlamedSeries = 32;

}  // namespace

void CollectJobMetrics(JobRegistry& registry, metrics::Report& report) {
  size_t joining = 0;
  if (registry.meetings() != nullptr) {
    for (const Meetings::Incomplete& meeting : registry.meetings()->incomplete())
      joining += meeting.size - meeting.missing.size();
  }
  report.Gauge("weft_coordinator_info", "The coordinator's release.", 1, {{"version", kVersion}});
  report.Gauge("weft_coordinator_joining_ranks", "Ranks that wait for others to join.", joining,
               {});
  JobRegistry::View view(registry);
  report.Gauge("weft_coordinator_sidecars", "Sidecars that are reporting.", view.sidecars().size(),
               {});
  for (const auto& [name, file] : view.jobs()) {
    if (file.attempts().empty() ||
        base::Now() - file.active_at() > registry.options().series_lifetime)
      continue;
    const v1::Job job = Summarize(file.attempts().back());
    const metrics::Labels labels = {{"train_job", name}};
    report.Gauge("weft_job_verdict", "1 for the verdict on the job's latest attempt.", 1,
                 {labels[0], {"verdict", job.verdict().verdict()}});
    report.Gauge("weft_job_ranks", "The job's world size.", job.world_size(), labels);
    report.Gauge("weft_job_ranks_running", "Ranks that sidecars report as running.", job.running(),
                 labels);
    report.Counter("weft_job_attempts_total", "Starts of the job.", job.verdict().attempt(),
                   labels);
    std::vector<std::pair<int, double>> blamed(file.blocked_seconds().begin(),
                                               file.blocked_seconds().end());
    std::ranges::stable_sort(blamed, {}, [](const auto& entry) { return -entry.second; });
    blamed.resize(std::min(blamed.size(), kMaxBlamedSeries));
    for (const auto& [rank, seconds] : blamed) {
      report.Counter("weft_blocked_others_seconds_total",
                     "Time for which other ranks waited for this one.", seconds,
                     {labels[0], {"rank", absl::StrCat(rank)}});
    }
  }
}

}  // namespace weft::control
