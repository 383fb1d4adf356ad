#include "control/admin/queries.h"

#include <algorithm>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/log.h"
#include "base/status.h"
#include "base/text.h"
#include "control/coordinator/meetings.h"
#include "control/diagnosis/gain.h"

namespace weft::control {

v1::Job Summarize(const JobFile::Attempt& attempt) {
  v1::Job job;
  *job.mutable_verdict() = attempt.verdict;
  job.set_steps(attempt.processes[0]->steps());
  job.set_started_ago(attempt.processes[0]->started_ago() + attempt.processes[0]->report_age());
  for (const v1::Process* process : attempt.processes) {
    job.set_world_size(std::max(job.world_size(), process->world_size()));
    job.set_steps(std::min(job.steps(), process->steps()));
    if (Running(process) && process->report_age() < diagnosis::kStale)
      job.set_running(job.running() + 1);
  }
  return job;
}

v1::ListJobsResponse ListJobs(JobRegistry& registry, const rpc::Scope& scope) {
  v1::ListJobsResponse response;
  JobRegistry::View view(registry);
  for (const auto& [name, file] : view.jobs()) {
    if (!file.attempts().empty() && scope.Covers(name))
      *response.add_jobs() = Summarize(file.attempts().back());
  }
  return response;
}

absl::StatusOr<v1::Job> GetJob(JobRegistry& registry, const v1::JobRequest& request) {
  JobRegistry::View view(registry);
  WEFT_ASSIGN_OR_RETURN(const JobRegistry::Found found, view.Find(request));
  v1::Job job = Summarize(*found.attempt);
  *job.mutable_gain() = diagnosis::Assess({found.attempt->processes}, job.verdict());
  for (const v1::Process* process : found.attempt->ByRank()) *job.add_processes() = *process;
  return job;
}

absl::StatusOr<v1::Verdict> Why(JobRegistry& registry, const v1::JobRequest& request) {
  JobRegistry::View view(registry);
  const absl::StatusOr<JobRegistry::Found> found = view.Find(request);
  if (found.ok()) return found->attempt->verdict;
  if (!absl::IsNotFound(found.status())) return found.status();
  v1::Verdict verdict;
  verdict.set_job(request.job());
  verdict.set_verdict(diagnosis::kUnknown);
  verdict.set_summary(found.status().message());
  if (registry.meetings() == nullptr || request.previous()) return verdict;
  std::vector<Meetings::Incomplete> meetings = registry.meetings()->incomplete();
  std::erase_if(meetings,
                [&](const auto& one) { return base::Printable(one.key.job) != request.job(); });
  if (meetings.empty()) return verdict;
  const Meetings::Incomplete& meeting =
      *std::ranges::min_element(meetings, {}, &Meetings::Incomplete::since);
  if (static_cast<double>(base::Now() - meeting.since) >=
      diagnosis::kStartFactor * static_cast<double>(registry.options().patience)) {
    verdict.set_verdict(diagnosis::kUnmet);
  }
  // Of several, each may lack those that wait in another.
  if (meetings.size() == 1)
    verdict.mutable_ranks()->Assign(meeting.missing.begin(), meeting.missing.end());
  verdict.set_summary(
      absl::StrCat("a communicator is waiting for ", base::RanksText(meeting.missing),
                   " to join, by its own numbering, and ", found.status().message()));
  return verdict;
}

}  // namespace weft::control
