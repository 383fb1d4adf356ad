#include "control/sidecar/lease_relay.h"

#include <atomic>
#include <thread>

#include "absl/strings/str_cat.h"
#include "absl/synchronization/notification.h"
#include "control/reducer/lease_client.h"
#include "metrics/log.h"
#include "transport/os/process.h"
#include "transport/os/status.h"

namespace weft::control {
namespace {

constexpr size_t kMaxRequests = 1024;

}  // namespace

class LeaseRelay::Request {
 public:
  Request(uint64_t incarnation, uint64_t group_id)
      : incarnation_(incarnation), group_id_(group_id) {}
  ~Request() {
    Stop();
    if (thread_.joinable()) thread_.join();
  }

  absl::Status Start(const LeaseOptions& options, const Deliver& deliver) {
    WEFT_ASSIGN_OR_RETURN(thread_, os::StartThread("weft-relay", [this, options, &deliver] {
                            Run(options, deliver);
                            finished_ = true;
                          }));
    return absl::OkStatus();
  }
  void Stop() {
    if (!stop_.HasBeenNotified()) stop_.Notify();
  }

  uint64_t incarnation() const { return incarnation_; }
  uint64_t group_id() const { return group_id_; }
  bool finished() const { return finished_; }

 private:
  void Run(const LeaseOptions& options, const Deliver& deliver) {
    const auto pass_on = [&](collnet::ReducerNews news) {
      deliver(incarnation_, {group_id_, std::move(news)});
    };
    LeaseClient client(options);
    pass_on(client.Lease());
    if (const absl::Status status = client.Watch(pass_on); !status.ok())
      metrics::LogWarning(status.message());
    stop_.WaitForNotification();
  }

  const uint64_t incarnation_;
  const uint64_t group_id_;
  absl::Notification stop_;
  std::atomic<bool> finished_{false};
  std::thread thread_;
};

LeaseRelay::LeaseRelay(std::string coordinator, Deliver deliver)
    : coordinator_(std::move(coordinator)), deliver_(std::move(deliver)) {}

LeaseRelay::~LeaseRelay() = default;

absl::Status LeaseRelay::Begin(uint64_t incarnation, const std::string& job,
                               const agent::LeaseRequest& request) {
  requests_.remove_if([](const auto& known) { return known->finished(); });
  if (coordinator_.empty()) {
    return absl::FailedPreconditionError("the sidecar has no --coordinator to lease reducers from");
  }
  if (request.ranks < 1 || request.ranks > collnet::kMaxRanks || requests_.size() >= kMaxRequests) {
    return absl::ResourceExhaustedError(absl::StrCat("a sidecar leases for at most ", kMaxRequests,
                                                     " groups, of 1 to ", collnet::kMaxRanks,
                                                     " ranks"));
  }
  auto added = std::make_unique<Request>(incarnation, request.group_id);
  WEFT_RETURN_IF_ERROR(
      added->Start({coordinator_, job, request.group_id, request.ranks}, deliver_));
  requests_.push_back(std::move(added));
  return absl::OkStatus();
}

void LeaseRelay::End(uint64_t incarnation, uint64_t group_id) {
  for (const auto& request : requests_) {
    if (request->incarnation() == incarnation && request->group_id() == group_id) request->Stop();
  }
}

void LeaseRelay::EndAll(uint64_t incarnation) {
  for (const auto& request : requests_) {
    if (request->incarnation() == incarnation) request->Stop();
  }
}

}  // namespace weft::control
