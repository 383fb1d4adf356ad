#ifndef WEFT_CONTROL_ADMIN_CLIENT_H_
#define WEFT_CONTROL_ADMIN_CLIENT_H_

#include <functional>
#include <memory>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "base/clock.h"
#include "control/proto/jobs.pb.h"

namespace grpc {
class Channel;
}  // namespace grpc

namespace weft::control {

// Calls the services of control/proto/admin.proto. It dials on first use, and again after the
// server was unreachable. One thread at a time.
class AdminClient {
 public:
  // `timeout` bounds each call, beyond the time that the server is meant to take.
  AdminClient(std::string address, Nanos timeout, bool sidecar = false)
      : address_(std::move(address)), timeout_(timeout), sidecar_(sidecar) {}

  const std::string& address() const { return address_; }

  absl::StatusOr<v1::ListJobsResponse> ListJobs();
  absl::StatusOr<v1::Job> GetJob(const v1::JobRequest& request);
  absl::StatusOr<v1::Verdict> Why(const v1::JobRequest& request);
  absl::StatusOr<v1::ListEventsResponse> ListEvents(const v1::ListEventsRequest& request);
  absl::Status Dump(const v1::JobRequest& request,
                    const std::function<void(const v1::Process&)>& take);
  absl::StatusOr<v1::AbortResponse> Abort(const v1::AbortRequest& request);
  absl::StatusOr<v1::ProbeResponse> Probe(const v1::ProbeRequest& request);
  absl::StatusOr<v1::VersionResponse> Version();

  absl::StatusOr<v1::ReportResponse> Report(const v1::ReportRequest& request);

 private:
  template <typename Stub, typename Request, typename Response, typename Status, typename Context>
  absl::StatusOr<Response> Call(Status (Stub::*method)(Context*, const Request&, Response*),
                                const Request& request, Nanos work = 0);
  absl::Status Dial();
  absl::Status Explain(const absl::Status& status);

  const std::string address_;
  const Nanos timeout_;
  const bool sidecar_;  // Its certificate does not name its address.
  std::shared_ptr<grpc::Channel> channel_;
};

}  // namespace weft::control

#endif  // WEFT_CONTROL_ADMIN_CLIENT_H_
