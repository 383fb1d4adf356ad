#include "control/admin/job_file.h"

#include <algorithm>
#include <iterator>
#include <set>

#include "control/diagnosis/attempts.h"

namespace weft::control {
namespace {

constexpr size_t kMaxAttempts = 8;
constexpr size_t kMaxProcesses = 1 << 18;
// Long after every threshold of the diagnosis.
constexpr Nanos kSettled = 10 * kSecond;
constexpr Nanos kStraggling = 3 * kSecond;

double ToSeconds(Nanos span) { return static_cast<double>(span) / kSecond; }

// On a busy host a sound rank's share of the waiting crosses the line now and then, for a moment.
void Confirm(Nanos now, JobFile::Attempt& attempt, v1::Verdict& verdict) {
  if (verdict.cause() != diagnosis::kCompute) return attempt.straggling_since.reset();
  attempt.straggling_since = attempt.straggling_since.value_or(now);
  if (now - *attempt.straggling_since >= kStraggling ||
      attempt.verdict.verdict() == diagnosis::kSlow)
    return;
  verdict.Clear();
  verdict.set_verdict(diagnosis::kHealthy);
  verdict.set_summary("the ranks are running, and none has held up the others for long");
}

}  // namespace

void JobFile::Put(uint64_t sidecar, const v1::Process& process, bool records, Nanos now) {
  const double age = process.started_ago() > 0 ? std::min(process.started_ago(), 1e9) : 0;
  const Nanos started_at = now - static_cast<Nanos>(age * kSecond);
  auto found = entries_.find(process.incarnation());
  if (found == entries_.end()) {
    const bool running = process.state() == v1::Process::RUNNING;
    if (records || entries_.size() >= kMaxProcesses) return;
    if (!running && started_at < forgotten_before_) return;
    found = entries_.emplace(process.incarnation(), Entry{.started_at = started_at}).first;
  }
  Entry& entry = found->second;
  if (records) {
    entry.records = process.SerializeAsString();
    entry.records_at = now;
    return;
  }
  entry.process = process;
  entry.sidecar = sidecar;
  entry.heard_at = heard_at_ = now;
  // A report that was held up makes the start look later, never earlier.
  entry.started_at = std::min(entry.started_at, started_at);
  if (active_at_ == 0 || process.state() == v1::Process::RUNNING) active_at_ = now;
}

void JobFile::Regroup() {
  std::vector<std::pair<Nanos, const v1::Process*>> starts;
  for (const auto& [incarnation, entry] : entries_)
    starts.emplace_back(entry.started_at, &entry.process);
  std::ranges::stable_sort(starts, {}, [](const auto& start) { return start.first; });
  std::vector<const v1::Process*> ordered;
  for (const auto& [at, process] : starts) ordered.push_back(process);

  std::vector<Attempt> before = std::exchange(attempts_, {});
  for (std::vector<const v1::Process*>& processes : diagnosis::SplitAttempts(ordered)) {
    const auto same = std::ranges::find_if(before, [&](const Attempt& attempt) {
      return std::ranges::count(processes, attempt.processes[0]) > 0;
    });
    Attempt& attempt = attempts_.emplace_back();
    if (same != before.end()) {
      attempt = std::move(*same);
      before.erase(same);
    }
    // After a restart of this service, an earlier attempt may be reported after a later one.
    const int least = attempts_.size() > 1 ? attempts_.end()[-2].number + 1 : attempts_seen_ + 1;
    attempt.number = least;
    attempt.processes = std::move(processes);
  }
  if (attempts_.size() <= kMaxAttempts) return;

  const auto kept = attempts_.end() - kMaxAttempts;
  attempts_seen_ = kept[-1].number;
  attempts_.erase(attempts_.begin(), kept);
  std::set<const v1::Process*> needed;
  for (const Attempt& attempt : attempts_)
    needed.insert(attempt.processes.begin(), attempt.processes.end());
  forgotten_before_ = entries_.at(attempts_[0].processes[0]->incarnation()).started_at;
  std::erase_if(entries_,
                [&](const auto& entry) { return !needed.contains(&entry.second.process); });
}

std::vector<v1::Verdict> JobFile::Judge(Nanos now, double patience, const Joinings& joinings) {
  for (auto& [incarnation, entry] : entries_) {
    entry.process.set_report_age(ToSeconds(now - entry.heard_at));
  }
  const Nanos last = std::exchange(judged_at_, now);
  if (last > heard_at_ + kSettled) return {};
  Regroup();
  std::vector<v1::Verdict> changed;
  for (Attempt& attempt : attempts_) {
    attempt.verdict.set_attempt(attempt.number);
    if (attempt.closed_with == attempt.processes.size()) continue;
    const auto long_over = [](const v1::Process* process) {
      return !Running(process) && process->ended_ago() > diagnosis::kStale;
    };
    if (std::ranges::all_of(attempt.processes, long_over))
      attempt.closed_with = attempt.processes.size();
    const std::string& name = attempt.processes[0]->attempt();
    diagnosis::Evidence evidence{attempt.processes, joinings(name), patience};
    for (const Attempt& other : attempts_) {
      if (other.processes[0]->attempt() != name)
        std::ranges::copy(other.processes, std::back_inserter(evidence.others));
    }
    v1::Verdict verdict = diagnosis::Diagnose(evidence, attempt.standing);
    Confirm(now, attempt, verdict);
    verdict.set_job(attempt.processes[0]->job());
    verdict.set_attempt(attempt.number);
    if (verdict.verdict() != attempt.verdict.verdict() ||
        verdict.ended() != attempt.verdict.ended() || verdict.cause() != attempt.verdict.cause() ||
        !std::ranges::equal(verdict.reducers(), attempt.verdict.reducers()) ||
        (verdict.verdict() != diagnosis::kUnknown &&
         !std::ranges::equal(verdict.ranks(), attempt.verdict.ranks()))) {
      changed.push_back(verdict);
    }
    attempt.verdict = std::move(verdict);
    if (&attempt != &attempts_.back()) continue;
    for (const auto& [rank, share] : diagnosis::BlockedShares(evidence)) {
      blocked_seconds_[rank] += share * ToSeconds(std::min(now - last, kSecond));
    }
  }
  return changed;
}

}  // namespace weft::control
