#include "control/admin/job_registry.h"

#include <algorithm>
#include <cstddef>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/log.h"
#include "control/coordinator/meetings.h"

namespace weft::control {
namespace {

constexpr size_t kMaxJobs = 1024;

// From the namespace with most jobs, so that no tenant can push out another's records.
void Evict(std::map<std::string, JobFile>& jobs) {
  std::map<std::string, std::multimap<Nanos, std::string>> by_namespace;
  for (const auto& [name, file] : jobs)
    by_namespace[name.substr(0, name.find('/') + 1)].emplace(file.active_at(), name);
  while (jobs.size() > kMaxJobs) {
    auto& largest = std::ranges::max_element(by_namespace, {}, [](const auto& entry) {
                      return entry.second.size();
                    })->second;
    jobs.erase(largest.extract(largest.begin()).mapped());
  }
}

}  // namespace

JobRegistry::JobRegistry(JobRegistryOptions options, const Meetings* meetings)
    : options_(std::move(options)),
      meetings_(meetings),
      events_(options_.on_event),
      ticker_(250 * kMillisecond, [this] { Tick(); }) {}

v1::ReportResponse JobRegistry::Report(const v1::ReportRequest& report) {
  const Nanos now = base::Now();
  {
    const std::scoped_lock lock(mutex_);
    sidecars_[report.sidecar()] = {report.pod(), now};
    for (const v1::Process& process : report.processes()) {
      jobs_[process.job()].Put(report.sidecar(), process, report.records(), now);
    }
    if (report.leaving()) {
      sidecars_.erase(report.sidecar());
      // This may be an embedded service that ends right after its sidecar.
      if (sidecars_.empty()) {
        for (auto& [name, file] : jobs_) Judge(name, file);
      }
    }
  }
  return dispatch_.Exchange(report);
}

void JobRegistry::Tick() {
  const std::scoped_lock lock(mutex_);
  const Nanos now = base::Now();
  std::erase_if(sidecars_,
                [&](const auto& entry) { return now - entry.second.heard_at > kSidecarTimeout; });
  std::erase_if(jobs_, [&](const auto& job) {
    return job.second.entries().empty() || now - job.second.active_at() > options_.job_lifetime;
  });
  if (jobs_.size() > kMaxJobs) Evict(jobs_);
  for (auto& [name, file] : jobs_) Judge(name, file);
}

void JobRegistry::Judge(const std::string& name, JobFile& file) {
  const Nanos now = base::Now();
  const auto joinings = [&](const std::string& attempt) {
    std::vector<diagnosis::Joining> found;
    if (meetings_ == nullptr) return found;
    for (Meetings::Incomplete& meeting : meetings_->incomplete()) {
      if (base::Printable(meeting.key.job) != name ||
          base::Printable(meeting.key.attempt) != attempt)
        continue;
      found.push_back({base::Printable(meeting.key.communicator), meeting.size,
                       std::move(meeting.missing),
                       static_cast<double>(now - meeting.since) / kSecond});
    }
    return found;
  };
  for (const v1::Verdict& verdict :
       file.Judge(now, static_cast<double>(options_.patience) / kSecond, joinings)) {
    v1::Event event;
    event.set_event("verdict");
    event.set_job(name);
    event.set_attempt(verdict.attempt());
    event.set_verdict(verdict.verdict());
    *event.mutable_ranks() = verdict.ranks();
    *event.mutable_reducers() = verdict.reducers();
    event.set_summary(verdict.summary());
    events_.Record(std::move(event), diagnosis::IsFault(verdict));
  }
}

absl::StatusOr<JobRegistry::Found> JobRegistry::Find(const v1::JobRequest& request) {
  const auto job =
      request.job().empty() && jobs_.size() == 1 ? jobs_.begin() : jobs_.find(request.job());
  if (request.job().empty() && jobs_.size() > 1) {
    return absl::InvalidArgumentError(
        absl::StrCat("there are ", jobs_.size(), " jobs; name one of those in `weftctl jobs`"));
  }
  if (job != jobs_.end()) Judge(job->first, job->second);
  if (job == jobs_.end() || job->second.attempts().empty()) {
    return absl::NotFoundError(
        absl::StrCat("no sidecar has reported ",
                     request.job().empty() ? "a job" : "the job '" + request.job() + "'",
                     "; see `weftctl jobs`, and check that its pods run `weftd sidecar`"));
  }
  const std::vector<JobFile::Attempt>& attempts = job->second.attempts();
  if (request.previous() && attempts.size() < 2) {
    return absl::NotFoundError(absl::StrCat("no earlier attempt of '", job->first, "' is known"));
  }
  return Found{&job->second, &attempts.end()[request.previous() ? -2 : -1]};
}

}  // namespace weft::control
