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
#include "control/diagnosis/gain.h"

namespace weft::control {
namespace {

constexpr size_t kMaxBlamedSeries = 32;

void CollectGain(const v1::Gain& gain, const metrics::Labels& job, metrics::Report& report) {
  report.Counter("weft_job_wire_bytes_total", "What the attempt has sent across the network.",
                 static_cast<double>(gain.wire_bytes()), job);
  report.Counter("weft_job_ring_bytes_total", "What a plain ring would have sent across it.",
                 static_cast<double>(gain.ring_bytes()), job);
  for (const auto& [path, share] : gain.paths()) {
    report.Gauge("weft_job_path_share", "The share of the bytes that took this path.", share,
                 {job[0], {"path", path}});
  }
  report.Gauge("weft_job_codec_shrinkage", "How many times smaller the codec made them.",
               gain.shrinkage(), {job[0], {"codec", gain.codec()}});
  report.Gauge("weft_job_limit", "1 for what holds the job up now.", 1,
               {job[0], {"limit", gain.limit()}});
  // Figures follow these marks, and each new one would start a series.
  const auto steady = [](const std::string& text) {
    return text.substr(0, std::min(text.find(": up to"), text.find(": with ")));
  };
  report.Gauge("weft_job_change", "1 for the change that would gain most.", 1,
               {job[0], {"change", gain.change()}, {"text", steady(gain.change_text())}});
  if (gain.unused().empty()) return;
  report.Gauge("weft_job_unused", "1 for why Weft, its CollNet or its reducers are not used.", 1,
               {job[0], {"reason", steady(gain.unused())}});
}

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
    CollectGain(diagnosis::Assess({file.attempts().back().processes}, job.verdict()), labels,
                report);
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
