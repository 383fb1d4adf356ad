#include "control/admin/services.h"

#include "control/admin/board.h"
#include "control/admin/probe.h"
#include "control/proto/admin.grpc.pb.h"
#include "control/rpc/channel.h"
#include "metrics/version.h"

namespace weft::control {
namespace {

using grpc::ServerContext;
using grpc::Status;

template <typename Response>
Status Reply(absl::StatusOr<Response> answer, Response* response) {
  if (answer.ok()) *response = *std::move(answer);
  return rpc::ToGrpc(answer.status());
}

class AdminService final : public v1::Admin::Service {
 public:
  explicit AdminService(Board& board) : board_(board) {}

  Status ListJobs(ServerContext* /*context*/, const v1::ListJobsRequest* /*request*/,
                  v1::ListJobsResponse* response) override {
    *response = board_.ListJobs();
    return Status::OK;
  }
  Status GetJob(ServerContext* /*context*/, const v1::JobRequest* request,
                v1::Job* response) override {
    return Reply(board_.GetJob(*request), response);
  }
  Status Why(ServerContext* /*context*/, const v1::JobRequest* request,
             v1::Verdict* response) override {
    return Reply(board_.Why(*request), response);
  }
  Status ListEvents(ServerContext* /*context*/, const v1::ListEventsRequest* request,
                    v1::ListEventsResponse* response) override {
    *response = board_.ListEvents(*request);
    return Status::OK;
  }
  Status Dump(ServerContext* /*context*/, const v1::JobRequest* request,
              grpc::ServerWriter<v1::Process>* writer) override {
    const absl::StatusOr<std::vector<std::string>> dumps = board_.Dump(*request);
    if (!dumps.ok()) return rpc::ToGrpc(dumps.status());
    v1::Process process;
    for (const std::string& dump : *dumps) {
      if (!process.ParseFromString(dump) || !writer->Write(process)) return Status::CANCELLED;
    }
    return Status::OK;
  }
  Status Abort(ServerContext* /*context*/, const v1::AbortRequest* request,
               v1::AbortResponse* response) override {
    return Reply(board_.Abort(*request), response);
  }
  Status Probe(ServerContext* context, const v1::ProbeRequest* request,
               v1::ProbeResponse* response) override {
    return Reply(control::Probe(board_, *request, [&] { return context->IsCancelled(); }),
                 response);
  }
  Status Version(ServerContext* /*context*/, const v1::VersionRequest* /*request*/,
                 v1::VersionResponse* response) override {
    response->set_version(kVersion);
    return Status::OK;
  }

 private:
  Board& board_;
};

// With callbacks, so that a thousand sidecars need no thousand threads.
class SidecarsService final : public v1::Sidecars::CallbackService {
 public:
  explicit SidecarsService(Board& board) : board_(board) {}

  grpc::ServerUnaryReactor* Report(grpc::CallbackServerContext* context,
                                   const v1::ReportRequest* request,
                                   v1::ReportResponse* response) override {
    *response = board_.Report(*request);
    grpc::ServerUnaryReactor* reactor = context->DefaultReactor();
    reactor->Finish(Status::OK);
    return reactor;
  }

 private:
  Board& board_;
};

}  // namespace

std::shared_ptr<grpc::Service> NewAdminService(Board& board) {
  return std::make_shared<AdminService>(board);
}

std::shared_ptr<grpc::Service> NewSidecarsService(Board& board) {
  return std::make_shared<SidecarsService>(board);
}

}  // namespace weft::control
