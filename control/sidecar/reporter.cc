#include "control/sidecar/reporter.h"

#include <algorithm>
#include <chrono>

#include "absl/strings/str_cat.h"
#include "base/log.h"
#include "base/process.h"
#include "control/admin/limits.h"

namespace weft::control {
namespace {

// Ranks come and go in bursts, which then share a report.
constexpr std::chrono::milliseconds kLeastPause(10);

bool Done(const std::shared_future<v1::Link>& work) {
  return !work.valid() || work.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
}

}  // namespace

Reporter::Reporter(Pod& pod, Parts parts)
    : pod_(pod), parts_(std::move(parts)), id_(base::RandomWord()), thread_([this] { Run(); }) {}

Reporter::~Reporter() {
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
  }
  woken_.notify_one();
  thread_.join();
}

void Reporter::Wake() {
  const std::scoped_lock lock(mutex_);
  due_ = true;
  woken_.notify_one();
}

void Reporter::Run() {
  while (true) {
    {
      std::unique_lock lock(mutex_);
      woken_.wait_for(lock, std::chrono::nanoseconds(kReportPeriod),
                      [this] { return due_ || stopping_; });
      if (stopping_) break;
      due_ = false;
    }
    Report(/*leaving=*/false);
    std::this_thread::sleep_for(kLeastPause);
  }
  if (problem_.empty()) Report(/*leaving=*/true);
}

absl::StatusOr<v1::ReportResponse> Reporter::Send(v1::ReportRequest request) {
  request.set_sidecar(id_);
  request.set_pod(parts_.pod_name);
  absl::StatusOr<v1::ReportResponse> response = parts_.send(request);
  connected_ = response.ok();
  const bool had_problem = !std::exchange(problem_, response.status().message()).empty();
  if (!response.ok() && !had_problem) {
    base::LogWarning(
        absl::StrCat("cannot report to the coordinator, and will keep trying: ", problem_));
  }
  if (response.ok() && had_problem) base::LogInfo("reporting to the coordinator");
  if (!response.ok()) recorded_.clear();
  return response;
}

bool Reporter::SendRecords(uint64_t incarnation) {
  std::optional<v1::Process> records = pod_.Records(incarnation);
  if (!records) return true;
  v1::ReportRequest request;
  request.set_records(true);
  *request.add_processes() = *std::move(records);
  return Send(std::move(request)).ok();
}

void Reporter::Report(bool leaving) {
  const std::set<uint64_t> ended_badly = pod_.EndedBadly();
  v1::ReportRequest request;
  for (v1::Process& process : pod_.Summaries()) *request.add_processes() = std::move(process);
  for (const auto& [id, work] : orders_) {
    if (!Done(work)) continue;
    v1::OrderResult& result = *request.add_results();
    result.set_id(id);
    if (work.valid()) *result.mutable_link() = work.get();
  }
  const absl::StatusOr<v1::ReportResponse> response = Send(std::move(request));
  if (!response.ok()) return;

  // The pod may be deleted before anyone asks.
  for (const uint64_t incarnation : ended_badly) {
    if (!recorded_.contains(incarnation) && !SendRecords(incarnation)) return;
  }
  recorded_ = ended_badly;
  if (leaving) {
    v1::ReportRequest goodbye;
    goodbye.set_leaving(true);
    Send(std::move(goodbye)).IgnoreError();
    return;
  }
  std::erase_if(orders_, [&](const auto& entry) {
    return Done(entry.second) &&
           std::ranges::count(response->orders(), entry.first, &v1::Order::id) == 0;
  });
  for (const v1::Order& order : response->orders()) {
    if (orders_.try_emplace(order.id()).second) Obey(order);
  }
}

void Reporter::Obey(const v1::Order& order) {
  if (order.has_probe()) {
    orders_[order.id()] = std::async(std::launch::async, parts_.probe, order.probe());
    return;
  }
  for (const uint64_t incarnation : order.processes()) {
    if (order.has_abort()) parts_.abort(incarnation, order.abort().reason());
    if (order.has_dump() && !SendRecords(incarnation)) break;
  }
  Wake();
}

}  // namespace weft::control
