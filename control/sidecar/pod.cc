#include "control/sidecar/pod.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "base/log.h"

namespace weft::control {
namespace {

constexpr size_t kMaxProcesses = 4096;
// What has ended is kept for its lifetime, unless there is more than this.
constexpr int kMaxEndedProcesses = 256;
constexpr size_t kMaxEndedJobs = 2;

}  // namespace

absl::Status Pod::Drop(const absl::Status& why) {
  // A program that restarts in a loop must not fill the log.
  if (std::has_single_bit(++dropped_pages_)) {
    base::LogWarning(absl::StrCat("not watching a process: ", why.message()));
  }
  return why;
}

absl::StatusOr<std::string> Pod::Attach(agent::Announce announce, const base::Fd& page) {
  const std::scoped_lock lock(mutex_);
  if (const absl::Status status = agent::CheckVersions(announce.versions); !status.ok())
    return Drop(status);
  if (processes_.size() >= kMaxProcesses) {
    return Drop(absl::ResourceExhaustedError(
        absl::StrCat("a sidecar watches at most ", kMaxProcesses, " processes")));
  }
  announce.identity.job = JobOf(announce.identity);
  absl::StatusOr<std::unique_ptr<WatchedProcess>> watched =
      WatchedProcess::Attach(std::move(announce), page);
  if (!watched.ok()) return Drop(watched.status());
  processes_.remove_if(
      [&](const auto& known) { return known->incarnation() == (*watched)->incarnation(); });
  used_ = true;
  const std::string& job = processes_.emplace_back(*std::move(watched))->identity().job;
  series_.try_emplace(job);
  return job;
}

std::string Pod::JobOf(const agent::Identity& identity) const {
  return identity.job.empty() ? options_.default_job : identity.job;
}

WatchedProcess* Pod::Find(uint64_t incarnation) {
  const auto found = std::ranges::find(processes_, incarnation, &WatchedProcess::incarnation);
  return found == processes_.end() ? nullptr : found->get();
}

void Pod::Reidentify(uint64_t incarnation, agent::Identity identity) {
  const std::scoped_lock lock(mutex_);
  if (WatchedProcess* process = Find(incarnation)) process->Reidentify(std::move(identity));
}

void Pod::SetLink(uint64_t incarnation, const agent::LinkReport& report) {
  const std::scoped_lock lock(mutex_);
  if (WatchedProcess* process = Find(incarnation)) process->SetLink(report);
}

void Pod::NoteStopping(const agent::Stopping& stopping) {
  const std::scoped_lock lock(mutex_);
  for (const auto& process : processes_) process->NoteStopping(stopping);
}

void Pod::End(uint64_t incarnation) {
  const std::scoped_lock lock(mutex_);
  // If the page has gone bad, the next refresh drops it.
  if (WatchedProcess* process = Find(incarnation); process != nullptr && process->Sample().ok())
    process->End();
}

Pod::Processes::iterator Pod::Retire(Processes::iterator process) {
  series_[(*process)->identity().job].Retire(**process);
  return processes_.erase(process);
}

void Pod::Refresh() {
  auto ended = std::ranges::count_if(
      processes_, [](const auto& process) { return process->ended_at().has_value(); });
  std::map<std::string, Nanos> last_end;
  for (auto process = processes_.begin(); process != processes_.end();) {
    const std::optional<Nanos> ended_at = (*process)->ended_at();
    if (const absl::Status status = (*process)->Sample(); !status.ok()) {
      Drop(status).IgnoreError();
      process = Retire(process);
    } else if (ended_at &&
               (ended > kMaxEndedProcesses || base::Now() - *ended_at > options_.lifetime)) {
      --ended;
      process = Retire(process);
    } else {
      Nanos& last = last_end[(*process++)->identity().job];
      last = std::max(last, ended_at.value_or(INT64_MAX));
    }
  }
  std::multimap<Nanos, std::string> ended_jobs;
  for (const auto& [job, at] : last_end) {
    if (at != INT64_MAX) ended_jobs.emplace(at, job);
  }
  for (; ended_jobs.size() > kMaxEndedJobs; ended_jobs.erase(ended_jobs.begin())) {
    last_end.erase(ended_jobs.begin()->second);
  }
  std::erase_if(series_, [&](const auto& series) { return !last_end.contains(series.first); });
}

bool Pod::Finished() {
  const std::scoped_lock lock(mutex_);
  return used_ && std::ranges::all_of(processes_, [](const auto& process) {
           return process->ended_at().has_value();
         });
}

std::vector<v1::Process> Pod::Summaries() {
  const std::scoped_lock lock(mutex_);
  Refresh();
  std::vector<v1::Process> summaries;
  for (const auto& process : processes_) summaries.push_back(process->Summary());
  return summaries;
}

std::optional<v1::Process> Pod::Records(uint64_t incarnation) {
  const std::scoped_lock lock(mutex_);
  WatchedProcess* process = Find(incarnation);
  if (process == nullptr || !process->Sample().ok()) return std::nullopt;
  return process->Records();
}

std::set<uint64_t> Pod::EndedBadly() {
  const std::scoped_lock lock(mutex_);
  std::set<uint64_t> found;
  for (const auto& process : processes_) {
    if (process->EndedBadly()) found.insert(process->incarnation());
  }
  return found;
}

void Pod::Collect(metrics::Report& report) {
  const std::scoped_lock lock(mutex_);
  Refresh();
  report.Gauge(
      "weft_ranks_attached", "Running processes whose counters this sidecar reads.",
      std::ranges::count_if(processes_, [](const auto& process) { return !process->ended_at(); }),
      {});
  report.Counter(kDroppedName, kDroppedHelp, dropped_pages_, {{"what", "page"}});
  for (auto& [job, series] : series_) {
    std::vector<const WatchedProcess*> members;
    for (const auto& process : processes_) {
      if (process->identity().job == job) members.push_back(process.get());
    }
    series.Collect(job, members, options_.per_peer, report);
  }
}

}  // namespace weft::control
