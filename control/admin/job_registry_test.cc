#include "control/admin/job_registry.h"

#include <algorithm>
#include <chrono>
#include <future>
#include <vector>

#include "absl/strings/str_cat.h"
#include "control/admin/orders.h"
#include "control/admin/queries.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace weft::control {
namespace {

using testing::HasSubstr;

class JobRegistryTest : public testing::Test {
 protected:
  // One sidecar with one rank of two.
  v1::ReportResponse Report(const std::string& job, int rank,
                            const std::vector<v1::Order>& done = {}) {
    v1::ReportRequest report;
    report.set_sidecar(std::hash<std::string>()(job) + rank);
    report.set_pod(absl::StrCat(job, "-", rank));
    v1::Process& process = *report.add_processes();
    process.set_incarnation(report.sidecar());
    process.set_job(job);
    process.set_rank(rank);
    process.set_world_size(2);
    process.set_state(v1::Process::RUNNING);
    for (const v1::Order& order : done) report.add_results()->set_id(order.id());
    return registry_.Report(report);
  }
  static v1::JobRequest Named(const std::string& job) {
    v1::JobRequest request;
    request.set_job(job);
    return request;
  }

  JobRegistry registry_{{}, nullptr};
};

TEST_F(JobRegistryTest, AJobNeedsANameOnlyIfThereAreSeveral) {
  EXPECT_TRUE(absl::IsNotFound(GetJob(registry_, {}).status()));
  Report("a", 1);
  Report("a", 0);
  const v1::Job job = GetJob(registry_, {}).value();
  ASSERT_EQ(job.processes_size(), 2);
  EXPECT_EQ(job.processes(0).rank(), 0);
  Report("b", 0);
  EXPECT_THAT(GetJob(registry_, {}).status().message(), HasSubstr("there are 2 jobs"));
  EXPECT_EQ(GetJob(registry_, Named("b")).value().processes_size(), 1);
  EXPECT_EQ(ListJobs(registry_, {.job = "a"}).jobs_size(), 1);
}

TEST_F(JobRegistryTest, AnAbortGoesToThatJobAloneAndSaysWhoWasNotReached) {
  for (const char* job : {"a", "b"}) {
    for (const int rank : {0, 1}) Report(job, rank);
  }
  v1::AbortRequest request;
  request.set_job("a");
  request.set_reason("why");
  auto aborted = std::async(std::launch::async, [&] { return Abort(registry_, request); });
  while (aborted.wait_for(std::chrono::milliseconds(1)) != std::future_status::ready) {
    EXPECT_EQ(Report("b", 0).orders_size(), 0);
    const v1::ReportResponse response = Report("a", 0);
    Report("a", 0, {response.orders().begin(), response.orders().end()});
  }
  const v1::AbortResponse response = aborted.get().value();
  EXPECT_THAT(response.reached(), testing::ElementsAre(0));
  EXPECT_THAT(response.unreached(), testing::ElementsAre(1));
  const v1::ListEventsResponse events = registry_.events().List({});
  EXPECT_EQ(std::ranges::count(events.events(), "abort", &v1::Event::event), 1);
}

}  // namespace
}  // namespace weft::control
