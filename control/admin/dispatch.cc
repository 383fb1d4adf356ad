#include "control/admin/dispatch.h"

#include <algorithm>
#include <chrono>

#include "base/process.h"

namespace weft::control {

void Dispatch::Run(std::vector<Task>& tasks, Nanos timeout) {
  std::unique_lock lock(mutex_);
  std::vector<decltype(open_)::iterator> entries;
  for (Task& task : tasks) {
    task.order.set_id(base::RandomWord());
    entries.push_back(open_.emplace(task.sidecar, &task));
  }
  answered_.wait_for(lock, std::chrono::nanoseconds(timeout), [&] {
    return std::ranges::all_of(tasks, [](const Task& task) { return task.result.has_value(); });
  });
  for (const auto entry : entries) open_.erase(entry);
}

v1::ReportResponse Dispatch::Exchange(const v1::ReportRequest& report) {
  v1::ReportResponse response;
  const std::scoped_lock lock(mutex_);
  for (auto [entry, end] = open_.equal_range(report.sidecar()); entry != end; ++entry) {
    Task& task = *entry->second;
    const auto result = std::ranges::find(report.results(), task.order.id(), &v1::OrderResult::id);
    if (result != report.results().end()) {
      task.result = *result;
      answered_.notify_all();
    }
    if (!task.result) *response.add_orders() = task.order;
  }
  return response;
}

}  // namespace weft::control
