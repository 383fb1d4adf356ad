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
    return Answer(
        context, Right::kRead, v1::JobRequest(), response,
        [&](const v1::JobRequest& own) { return control::ListJobs(registry_, own.job()); });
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
    return Answer(context, Right::kRead, *request, response,
                  std::bind_front(&EventLog::List, &registry_.events()));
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
    return Answer(context, Right::kAct, *request, response,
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
  // The request that `work` gets names the caller's job, if it may see only one.
  template <typename Response>
  Status Answer(ServerContext* context, Right right, auto request, Response* response, auto work) {
    const absl::StatusOr<std::string> confined = gate_.Admit(*context, right, request.job());
    if (!confined.ok()) return rpc::ToGrpc(confined.status());
    if (!confined->empty()) request.set_job(*confined);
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
    const absl::Status status = Check(*context, *request);
    if (status.ok()) *response = registry_.Report(*request);
    grpc::ServerUnaryReactor* reactor = context->DefaultReactor();
    reactor->Finish(rpc::ToGrpc(status));
    return reactor;
  }

 private:
  absl::Status Check(const grpc::CallbackServerContext& context, const v1::ReportRequest& report) {
    WEFT_ASSIGN_OR_RETURN(const std::string confined, gate_.Admit(context, Right::kMember));
    for (const v1::Process& process : report.processes()) {
      if (!confined.empty() && process.job() != confined) {
        return absl::PermissionDeniedError(absl::StrCat("a process is of job '", process.job(),
                                                        "', but the token is for '", confined,
                                                        "'; make WEFT_JOB and the token agree"));
      }
    }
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
