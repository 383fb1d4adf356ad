#include "control/admin/services.h"

#include <functional>

#include "absl/strings/str_cat.h"
#include "base/release.h"
#include "base/status.h"
#include "control/admin/job_registry.h"
#include "control/admin/orders.h"
#include "control/admin/probe.h"
#include "control/admin/queries.h"
#include "control/proto/admin.grpc.pb.h"
#include "control/rpc/channel.h"

namespace weft::control {
namespace {

using grpc::ServerContext;
using grpc::Status;

using rpc::Right;

class AdminService final : public v1::Admin::Service {
 public:
  AdminService(JobRegistry& registry, rpc::Gate& gate) : registry_(registry), gate_(gate) {}

  Status ListJobs(ServerContext* context, const v1::ListJobsRequest* /*request*/,
                  v1::ListJobsResponse* response) override {
    const absl::StatusOr<rpc::Scope> scope = gate_.Admit(*context, Right::kRead);
    if (scope.ok()) *response = control::ListJobs(registry_, *scope);
    return rpc::ToGrpc(scope.status());
  }

  Status GetJob(ServerContext* context, const v1::JobRequest* request, v1::Job* response) override {
    return Answer(context, Right::kRead, *request, response,
                  std::bind_front(control::GetJob, std::ref(registry_)));
  }

  Status Why(ServerContext* context, const v1::JobRequest* request,
             v1::Verdict* response) override {
    return Answer(context, Right::kRead, *request, response,
                  std::bind_front(control::Why, std::ref(registry_)));
  }

  Status ListEvents(ServerContext* context, const v1::ListEventsRequest* request,
                    v1::ListEventsResponse* response) override {
    const absl::StatusOr<rpc::Scope> scope = gate_.Admit(*context, Right::kRead, request->job());
    if (scope.ok()) *response = registry_.events().List(*request, *scope);
    return rpc::ToGrpc(scope.status());
  }

  Status Dump(ServerContext* context, const v1::JobRequest* request,
              grpc::ServerWriter<v1::Process>* writer) override {
    std::vector<std::string> dumps;
    Status status = Answer(context, Right::kRead, *request, &dumps,
                           std::bind_front(control::Dump, std::ref(registry_)));
    v1::Process process;
    for (const std::string& dump : dumps) {
      if (!process.ParseFromString(dump) || !writer->Write(process)) return Status::CANCELLED;
    }
    return status;
  }

  Status Abort(ServerContext* context, const v1::AbortRequest* request,
               v1::AbortResponse* response) override {
    return Answer(context, Right::kAbort, *request, response,
                  std::bind_front(control::Abort, std::ref(registry_)));
  }

  Status Probe(ServerContext* context, const v1::ProbeRequest* request,
               v1::ProbeResponse* response) override {
    return Answer(context, Right::kAct, *request, response, [&](const v1::ProbeRequest& admitted) {
      return control::Probe(registry_, admitted, [&] { return context->IsCancelled(); });
    });
  }

  Status Version(ServerContext* /*context*/, const v1::VersionRequest* /*request*/,
                 v1::VersionResponse* response) override {
    response->set_version(kVersion);
    return Status::OK;
  }

 private:
  // The job that the caller means, which it may leave out if its scope has only one.
  absl::StatusOr<std::string> Name(const rpc::Scope& scope, const std::string& given) {
    if (!scope.job.empty()) return scope.job;
    if (!given.empty() || scope.kubernetes_namespace.empty()) return scope.Qualify(given);
    const v1::ListJobsResponse list = control::ListJobs(registry_, scope);
    if (list.jobs_size() == 1) return list.jobs(0).verdict().job();
    return absl::InvalidArgumentError(absl::StrCat("this namespace has ", list.jobs_size(),
                                                   " jobs; name one of those in `weftctl jobs`"));
  }

  template <typename Response>
  Status Answer(ServerContext* context, Right right, auto request, Response* response, auto work) {
    const absl::StatusOr<rpc::Scope> scope = gate_.Admit(*context, right, request.job());
    if (!scope.ok()) return rpc::ToGrpc(scope.status());
    // What cannot be undone is never aimed by a guess.
    const absl::StatusOr<std::string> job =
        right == Right::kAbort ? scope->Qualify(request.job()) : Name(*scope, request.job());
    if (!job.ok()) return rpc::ToGrpc(job.status());
    request.set_job(*job);
    absl::StatusOr<Response> answer = work(request);
    if (!answer.ok()) return rpc::ToGrpc(answer.status());
    *response = *std::move(answer);
    return Status::OK;
  }

  JobRegistry& registry_;
  rpc::Gate& gate_;
};

// With callbacks, so that a thousand sidecars need no thousand threads.
class SidecarsService final : public v1::Sidecars::CallbackService {
 public:
  SidecarsService(JobRegistry& registry, rpc::Gate& gate) : registry_(registry), gate_(gate) {}

  grpc::ServerUnaryReactor* Report(grpc::CallbackServerContext* context,
                                   const v1::ReportRequest* request,
                                   v1::ReportResponse* response) override {
    const absl::Status status = Take(*context, *request, *response);
    grpc::ServerUnaryReactor* reactor = context->DefaultReactor();
    reactor->Finish(rpc::ToGrpc(status));
    return reactor;
  }

 private:
  absl::Status Take(const grpc::CallbackServerContext& context, v1::ReportRequest report,
                    v1::ReportResponse& response) {
    WEFT_ASSIGN_OR_RETURN(const rpc::Scope scope, gate_.Admit(context, Right::kMember));
    for (v1::Process& process : *report.mutable_processes()) {
      process.set_job(scope.Qualify(process.job()));
      if (scope.Covers(process.job())) continue;
      return absl::PermissionDeniedError(
          absl::StrCat("a process is of job '", process.job(), "', but the token is for '",
                       scope.job.empty() ? scope.Qualify("*") : scope.job,
                       "'; make WEFT_JOB and the token agree"));
    }
    response = registry_.Report(report);
    return absl::OkStatus();
  }

  JobRegistry& registry_;
  rpc::Gate& gate_;
};

}  // namespace

std::shared_ptr<grpc::Service> NewAdminService(JobRegistry& registry, rpc::Gate& gate) {
  return std::make_shared<AdminService>(registry, gate);
}

std::shared_ptr<grpc::Service> NewSidecarsService(JobRegistry& registry, rpc::Gate& gate) {
  return std::make_shared<SidecarsService>(registry, gate);
}

}  // namespace weft::control
