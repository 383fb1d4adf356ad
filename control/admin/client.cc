#include "control/admin/client.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "control/admin/limits.h"
#include "control/proto/admin.grpc.pb.h"
#include "control/rpc/channel.h"

namespace weft::control {

using Admin = v1::Admin::Stub;

absl::Status AdminClient::Dial() {
  if (channel_ == nullptr) {
    WEFT_ASSIGN_OR_RETURN(channel_, rpc::Dial(address_, /*check_name=*/!sidecar_));
  }
  return absl::OkStatus();
}

absl::Status AdminClient::Explain(const absl::Status& status) {
  if (!absl::IsUnavailable(status) && !absl::IsDeadlineExceeded(status)) return status;
  channel_.reset();
  return absl::UnavailableError(absl::StrCat("no answer from ", address_, ": ", status.message()));
}

template <typename Stub, typename Request, typename Response, typename Status, typename Context>
absl::StatusOr<Response> AdminClient::Call(Status (Stub::*method)(Context*, const Request&,
                                                                  Response*),
                                           const Request& request, Nanos work) {
  WEFT_RETURN_IF_ERROR(Dial());
  Context context;
  rpc::Prepare(context, timeout_ + work);
  Response response;
  Stub stub(channel_);
  WEFT_RETURN_IF_ERROR(Explain(rpc::FromGrpc((stub.*method)(&context, request, &response))));
  return response;
}

absl::StatusOr<v1::ListJobsResponse> AdminClient::ListJobs() {
  return Call(&Admin::ListJobs, v1::ListJobsRequest());
}

absl::StatusOr<v1::Job> AdminClient::GetJob(const v1::JobRequest& request) {
  return Call(&Admin::GetJob, request);
}

absl::StatusOr<v1::Verdict> AdminClient::Why(const v1::JobRequest& request) {
  return Call(&Admin::Why, request);
}

absl::StatusOr<v1::ListEventsResponse> AdminClient::ListEvents(
    const v1::ListEventsRequest& request) {
  return Call(&Admin::ListEvents, request);
}

absl::Status AdminClient::Dump(const v1::JobRequest& request,
                               const std::function<void(const v1::Process&)>& take) {
  WEFT_RETURN_IF_ERROR(Dial());
  grpc::ClientContext context;
  rpc::Prepare(context, timeout_ + kOrderTimeout);
  Admin stub(channel_);
  const auto reader = stub.Dump(&context, request);
  for (v1::Process process; reader->Read(&process);) take(process);
  return Explain(rpc::FromGrpc(reader->Finish()));
}

absl::StatusOr<v1::AbortResponse> AdminClient::Abort(const v1::AbortRequest& request) {
  return Call(&Admin::Abort, request, kOrderTimeout);
}

absl::StatusOr<v1::ProbeResponse> AdminClient::Probe(const v1::ProbeRequest& request) {
  // The long deadline is only for a server that is known to answer.
  WEFT_RETURN_IF_ERROR(Version().status());
  return Call(&Admin::Probe, request, std::clamp(request.rounds(), 0, 4096) * kProbeRoundTimeout);
}

absl::StatusOr<v1::VersionResponse> AdminClient::Version() {
  return Call(&Admin::Version, v1::VersionRequest());
}

absl::StatusOr<v1::ReportResponse> AdminClient::Report(const v1::ReportRequest& request) {
  return Call(&v1::Sidecars::Stub::Report, request);
}

}  // namespace weft::control
