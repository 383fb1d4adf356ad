#include "control/admin/orders.h"

#include <algorithm>
#include <cstddef>
#include <functional>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/log.h"
#include "base/status.h"
#include "control/admin/limits.h"

namespace weft::control {
namespace {

constexpr size_t kMaxReasonBytes = 256;

// One task for each sidecar that still reports on some of `processes`.
std::vector<Dispatch::Task> Address(const JobRegistry::View& view, const JobFile& file,
                                    const std::vector<const v1::Process*>& processes,
                                    const v1::Order& order) {
  std::map<uint64_t, Dispatch::Task> by_sidecar;
  for (const v1::Process* process : processes) {
    const uint64_t sidecar = file.entries().at(process->incarnation()).sidecar;
    if (!view.sidecars().contains(sidecar)) continue;
    by_sidecar.try_emplace(sidecar, Dispatch::Task{sidecar, order})
        .first->second.order.add_processes(process->incarnation());
  }
  std::vector<Dispatch::Task> tasks;
  for (auto& [sidecar, task] : by_sidecar) tasks.push_back(std::move(task));
  return tasks;
}

}  // namespace

absl::StatusOr<std::vector<std::string>> Dump(JobRegistry& registry,
                                              const v1::JobRequest& request) {
  std::optional<JobRegistry::View> view(std::in_place, registry);
  WEFT_ASSIGN_OR_RETURN(JobRegistry::Found found, view->Find(request));
  v1::Order order;
  order.mutable_dump();
  std::vector<Dispatch::Task> tasks = Address(*view, *found.file, found.attempt->processes, order);
  const Nanos asked_at = base::Now();
  view.reset();
  registry.dispatch().Run(tasks, kOrderTimeout);
  view.emplace(registry);
  WEFT_ASSIGN_OR_RETURN(found, view->Find(request));
  std::vector<std::string> dumps;
  for (const v1::Process* process : found.attempt->ByRank()) {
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

absl::StatusOr<v1::AbortResponse> Abort(JobRegistry& registry, const v1::AbortRequest& request) {
  if (request.job().empty() || request.reason().empty() ||
      request.reason().size() > kMaxReasonBytes) {
    return absl::InvalidArgumentError(
        absl::StrCat("an abort needs a job, and a reason of at most ", kMaxReasonBytes, " bytes"));
  }
  v1::JobRequest latest;
  latest.set_job(request.job());
  std::optional<JobRegistry::View> view(std::in_place, registry);
  WEFT_ASSIGN_OR_RETURN(const JobRegistry::Found found, view->Find(latest));
  std::vector<const v1::Process*> running = found.attempt->processes;
  std::erase_if(running, std::not_fn(Running));
  if (running.empty()) return absl::FailedPreconditionError("the job has no running rank");
  std::map<uint64_t, int> unreached;
  for (const v1::Process* process : running) unreached[process->incarnation()] = process->rank();
  v1::Order order;
  order.mutable_abort()->set_reason(request.reason());
  std::vector<Dispatch::Task> tasks = Address(*view, *found.file, running, order);
  v1::Event event;
  event.set_event("abort");
  event.set_job(request.job());
  event.set_attempt(found.attempt->number);
  event.set_summary(base::Printable(request.reason()));
  registry.events().Record(std::move(event), /*fault=*/false);
  view.reset();

  registry.dispatch().Run(tasks, kOrderTimeout);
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

absl::StatusOr<std::map<uint64_t, std::string>> Pods(JobRegistry& registry,
                                                     const std::string& job) {
  std::map<uint64_t, std::string> pods;
  JobRegistry::View view(registry);
  if (job.empty()) {
    for (const auto& [id, sidecar] : view.sidecars()) pods[id] = sidecar.pod;
    return pods;
  }
  v1::JobRequest request;
  request.set_job(job);
  WEFT_ASSIGN_OR_RETURN(const JobRegistry::Found found, view.Find(request));
  for (const Dispatch::Task& task : Address(view, *found.file, found.attempt->processes, {})) {
    pods[task.sidecar] = view.sidecars().at(task.sidecar).pod;
  }
  return pods;
}

}  // namespace weft::control
