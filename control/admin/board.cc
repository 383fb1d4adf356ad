#include "control/admin/board.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "control/admin/json.h"
#include "control/admin/limits.h"
#include "control/coordinator/meetings.h"
#include "control/text.h"
#include "metrics/log.h"
#include "metrics/version.h"
#include "transport/os/status.h"

namespace weft::control {
namespace {

constexpr size_t kMaxJobs = 1024;
constexpr size_t kMaxEvents = 4096;
constexpr size_t kMaxReasonBytes = 256;
constexpr size_t kMaxBlamedSeries = 32;
constexpr auto kSidecarTimeout = static_cast<Nanos>(diagnosis::kStale * kSecond);

bool Running(const v1::Process* process) { return process->state() == v1::Process::RUNNING; }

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

std::vector<const v1::Process*> ByRank(std::vector<const v1::Process*> processes) {
  std::ranges::stable_sort(processes, {}, &v1::Process::rank);
  return processes;
}

}  // namespace

Board::Board(BoardOptions options, const Meetings* meetings)
    : options_(std::move(options)),
      meetings_(meetings),
      ticker_(250 * kMillisecond, [this] { Tick(); }) {}

v1::ReportResponse Board::Report(const v1::ReportRequest& report) {
  const Nanos now = os::Now();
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

void Board::Tick() {
  const std::scoped_lock lock(mutex_);
  const Nanos now = os::Now();
  std::erase_if(sidecars_,
                [&](const auto& entry) { return now - entry.second.heard_at > kSidecarTimeout; });
  std::erase_if(jobs_, [&](const auto& job) {
    return job.second.entries().empty() || now - job.second.active_at() > options_.job_lifetime;
  });
  while (jobs_.size() > kMaxJobs) {
    jobs_.erase(std::ranges::min_element(jobs_, {},
                                         [](const auto& job) { return job.second.active_at(); }));
  }
  for (auto& [name, file] : jobs_) Judge(name, file);
}

void Board::Judge(const std::string& name, JobFile& file) {
  const Nanos now = os::Now();
  const auto joinings = [&](const std::string& attempt) {
    std::vector<diagnosis::Joining> found;
    if (meetings_ == nullptr) return found;
    for (Meetings::Incomplete& meeting : meetings_->incomplete()) {
      if (metrics::Printable(meeting.key.job) != name ||
          metrics::Printable(meeting.key.attempt) != attempt)
        continue;
      found.push_back({metrics::Printable(meeting.key.communicator), meeting.size,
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
    event.set_summary(verdict.summary());
    Record(std::move(event), diagnosis::IsFault(verdict));
  }
}

void Board::Record(v1::Event event, bool fault) {
  const absl::Time now = absl::Now();
  event.set_id(
      std::max<uint64_t>(absl::ToUnixMicros(now), events_.empty() ? 0 : events_.back().id() + 1));
  event.set_time(absl::FormatTime("%Y-%m-%dT%H:%M:%E3SZ", now, absl::UTCTimeZone()));
  if (options_.on_event)
    options_.on_event({ToJson(event), event.verdict(), event.summary(), fault});
  if (events_.size() == kMaxEvents) events_.pop_front();
  events_.push_back(std::move(event));
}

absl::StatusOr<Board::Found> Board::Find(const v1::JobRequest& request) {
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

v1::ListJobsResponse Board::ListJobs(const std::string& only) {
  v1::ListJobsResponse response;
  const std::scoped_lock lock(mutex_);
  for (const auto& [name, file] : jobs_) {
    if (!file.attempts().empty() && (only.empty() || only == name))
      *response.add_jobs() = Summarize(file.attempts().back());
  }
  return response;
}

absl::StatusOr<v1::Job> Board::GetJob(const v1::JobRequest& request) {
  const std::scoped_lock lock(mutex_);
  WEFT_ASSIGN_OR_RETURN(const Found found, Find(request));
  v1::Job job = Summarize(*found.attempt);
  for (const v1::Process* process : ByRank(found.attempt->processes))
    *job.add_processes() = *process;
  return job;
}

absl::StatusOr<v1::Verdict> Board::Why(const v1::JobRequest& request) {
  const std::scoped_lock lock(mutex_);
  const absl::StatusOr<Found> found = Find(request);
  if (found.ok()) return found->attempt->verdict;
  if (!absl::IsNotFound(found.status())) return found.status();
  v1::Verdict verdict;
  verdict.set_job(request.job());
  verdict.set_verdict(diagnosis::kUnknown);
  verdict.set_summary(found.status().message());
  if (meetings_ == nullptr || request.previous()) return verdict;
  for (const Meetings::Incomplete& meeting : meetings_->incomplete()) {
    if (metrics::Printable(meeting.key.job) != request.job()) continue;
    verdict.mutable_ranks()->Assign(meeting.missing.begin(), meeting.missing.end());
    verdict.set_summary(absl::StrCat("a communicator is waiting for ", RanksText(meeting.missing),
                                     " to join, and ", found.status().message()));
  }
  return verdict;
}

v1::ListEventsResponse Board::ListEvents(const v1::ListEventsRequest& request) {
  v1::ListEventsResponse response;
  const std::scoped_lock lock(mutex_);
  for (const v1::Event& event : events_) {
    if (event.id() > request.after() && (request.job().empty() || request.job() == event.job())) {
      *response.add_events() = event;
    }
  }
  return response;
}

std::vector<Dispatch::Task> Board::Address(const JobFile& file,
                                           const std::vector<const v1::Process*>& processes,
                                           const v1::Order& order) const {
  std::map<uint64_t, Dispatch::Task> by_sidecar;
  for (const v1::Process* process : processes) {
    const uint64_t sidecar = file.entries().at(process->incarnation()).sidecar;
    if (!sidecars_.contains(sidecar)) continue;
    by_sidecar.try_emplace(sidecar, Dispatch::Task{sidecar, order})
        .first->second.order.add_processes(process->incarnation());
  }
  std::vector<Dispatch::Task> tasks;
  for (auto& [sidecar, task] : by_sidecar) tasks.push_back(std::move(task));
  return tasks;
}

absl::StatusOr<std::vector<std::string>> Board::Dump(const v1::JobRequest& request) {
  std::unique_lock lock(mutex_);
  WEFT_ASSIGN_OR_RETURN(Found found, Find(request));
  v1::Order order;
  order.mutable_dump();
  std::vector<Dispatch::Task> tasks = Address(*found.file, found.attempt->processes, order);
  const Nanos asked_at = os::Now();
  lock.unlock();
  dispatch_.Run(tasks, kOrderTimeout);
  lock.lock();
  WEFT_ASSIGN_OR_RETURN(found, Find(request));
  std::vector<std::string> dumps;
  for (const v1::Process* process : ByRank(found.attempt->processes)) {
    const JobFile::Entry& entry = found.file->entries().at(process->incarnation());
    const bool final = !Running(process) || entry.records_at > entry.heard_at - kSidecarTimeout;
    if (entry.records.empty() || (entry.records_at < asked_at && !final)) {
      dumps.push_back(process->SerializeAsString());
      continue;
    }
    // Of two values for a field, a parser takes the last.
    v1::Process age;
    age.set_report_age(process->report_age() +
                       static_cast<double>(entry.heard_at - entry.records_at) / kSecond);
    dumps.push_back(entry.records + age.SerializeAsString());
  }
  return dumps;
}

absl::StatusOr<v1::AbortResponse> Board::Abort(const v1::AbortRequest& request) {
  if (request.job().empty() || request.reason().empty() ||
      request.reason().size() > kMaxReasonBytes) {
    return absl::InvalidArgumentError(
        absl::StrCat("an abort needs a job, and a reason of at most ", kMaxReasonBytes, " bytes"));
  }
  v1::JobRequest latest;
  latest.set_job(request.job());
  std::unique_lock lock(mutex_);
  WEFT_ASSIGN_OR_RETURN(const Found found, Find(latest));
  std::vector<const v1::Process*> running = found.attempt->processes;
  std::erase_if(running, std::not_fn(Running));
  if (running.empty()) return absl::FailedPreconditionError("the job has no running rank");
  std::map<uint64_t, int> unreached;
  for (const v1::Process* process : running) unreached[process->incarnation()] = process->rank();
  v1::Order order;
  order.mutable_abort()->set_reason(request.reason());
  std::vector<Dispatch::Task> tasks = Address(*found.file, running, order);
  v1::Event event;
  event.set_event("abort");
  event.set_job(request.job());
  event.set_attempt(found.attempt->number);
  event.set_summary(metrics::Printable(request.reason()));
  Record(std::move(event), /*fault=*/false);
  lock.unlock();

  dispatch_.Run(tasks, kOrderTimeout);
  v1::AbortResponse response;
  for (const Dispatch::Task& task : tasks) {
    if (!task.result) continue;
    for (const uint64_t process : task.order.processes())
      response.add_reached(unreached.extract(process).mapped());
  }
  for (const auto& [process, rank] : unreached) response.add_unreached(rank);
  std::ranges::sort(*response.mutable_reached());
  std::ranges::sort(*response.mutable_unreached());
  return response;
}

absl::StatusOr<std::map<uint64_t, std::string>> Board::Pods(const std::string& job) {
  std::map<uint64_t, std::string> pods;
  const std::scoped_lock lock(mutex_);
  if (job.empty()) {
    for (const auto& [id, sidecar] : sidecars_) pods[id] = sidecar.pod;
    return pods;
  }
  v1::JobRequest request;
  request.set_job(job);
  WEFT_ASSIGN_OR_RETURN(const Found found, Find(request));
  for (const Dispatch::Task& task : Address(*found.file, found.attempt->processes, {})) {
    pods[task.sidecar] = sidecars_.at(task.sidecar).pod;
  }
  return pods;
}

void Board::Collect(metrics::Report& report) {
  size_t joining = 0;
  if (meetings_ != nullptr) {
    for (const Meetings::Incomplete& meeting : meetings_->incomplete())
      joining += meeting.size - meeting.missing.size();
  }
  report.Gauge("weft_coordinator_info", "The coordinator's release.", 1, {{"version", kVersion}});
  report.Gauge("weft_coordinator_joining_ranks", "Ranks that wait for others to join.", joining,
               {});
  const std::scoped_lock lock(mutex_);
  report.Gauge("weft_coordinator_sidecars", "Sidecars that are reporting.", sidecars_.size(), {});
  for (const auto& [name, file] : jobs_) {
    if (file.attempts().empty() || os::Now() - file.active_at() > options_.series_lifetime)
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
