#include "control/client/rendezvous.h"

#include <algorithm>
#include <chrono>
#include <future>
#include <thread>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/log.h"
#include "base/process.h"
#include "base/status.h"
#include "base/text.h"
#include "control/proto/rendezvous.grpc.pb.h"
#include "control/rpc/call_over.h"
#include "control/rpc/channel.h"

namespace weft::control {
namespace {

// The coordinator ends a join itself, since it knows who is missing. This is its time to do so.
constexpr Nanos kAnswerGrace = 2 * kSecond;
constexpr Nanos kLongestPause = 500 * kMillisecond;
constexpr Nanos kWarnAfter = 5 * kSecond;

v1::JoinRequest MakeRequest(const RendezvousOptions& options) {
  v1::JoinRequest request;
  request.set_job(options.job);
  request.set_attempt(options.attempt);
  request.set_communicator(options.name);
  request.set_rank(options.rank);
  request.set_size(options.size);
  request.mutable_contact()->set_handle(options.contact.handle);
  request.mutable_contact()->set_keys(options.contact.keys);
  request.set_oldest_wire_version(transport::kWireVersions.oldest);
  request.set_wire_version(transport::kWireVersions.newest);
  request.set_nonce(base::RandomWord());
  return request;
}

// kUnavailable means that another try may work.
absl::StatusOr<Membership> JoinOnce(const RendezvousOptions& options,
                                    const std::shared_ptr<grpc::Channel>& channel,
                                    v1::JoinRequest& request, Nanos timeout) {
  const std::string& coordinator = options.coordinator;
  request.set_timeout_ms(std::clamp<Nanos>(timeout / kMillisecond, 1, UINT32_MAX));
  grpc::ClientContext context;
  rpc::Prepare(context, timeout + kAnswerGrace);
  const Nanos give_up = base::Now() + timeout + kAnswerGrace;
  v1::JoinResponse response;
  v1::Rendezvous::Stub stub(channel);
  std::promise<absl::Status> promise;
  std::future<absl::Status> outcome = promise.get_future();
  stub.async()->Join(&context, &request, &response, [&promise](const grpc::Status& done) {
    std::promise(std::move(promise)).set_value(rpc::FromGrpc(done));
  });
  const auto cancelled = [&] { return options.cancelled && options.cancelled(); };
  while (outcome.wait_for(std::chrono::milliseconds(100)) != std::future_status::ready) {
    if (cancelled()) context.TryCancel();
  }
  const absl::Status status = outcome.get();
  if (cancelled()) return absl::AbortedError("the join was aborted");
  // A coordinator that shuts down cancels its calls.
  if (absl::IsCancelled(status)) return absl::UnavailableError("it shut down");
  if (absl::IsDeadlineExceeded(status) && base::Now() + 10 * kMillisecond >= give_up) {
    return absl::UnavailableError("it does not answer");
  }
  if (absl::IsUnimplemented(status) && status.message().empty()) {
    return absl::UnimplementedError(
        absl::StrCat(coordinator, " is not a Weft coordinator; check WEFT_COORDINATOR"));
  }
  WEFT_RETURN_IF_ERROR(status);
  if (response.contacts_size() != request.size()) {
    return absl::InternalError(absl::StrCat("the coordinator sent ", response.contacts_size(),
                                            " contacts for ", request.size(), " ranks"));
  }
  Membership membership{.group_id = response.group_id()};
  for (v1::Contact& contact : *response.mutable_contacts()) {
    membership.contacts.push_back(
        {std::move(*contact.mutable_handle()), std::move(*contact.mutable_keys())});
  }
  return membership;
}

}  // namespace

absl::StatusOr<Membership> Rendezvous(const RendezvousOptions& options) {
  v1::JoinRequest request = MakeRequest(options);
  const Nanos start = base::Now();
  const auto left = [&] { return options.timeout - (base::Now() - start); };
  bool warned = false;
  std::shared_ptr<grpc::Channel> channel;
  for (Nanos pause = 20 * kMillisecond;; pause = std::min(2 * pause, kLongestPause)) {
    if (channel == nullptr || channel->GetState(false) != GRPC_CHANNEL_READY) {
      WEFT_ASSIGN_OR_RETURN(channel, rpc::Dial(options.coordinator));
    }
    absl::StatusOr<Membership> membership = JoinOnce(options, channel, request, left());
    if (!absl::IsUnavailable(membership.status())) return membership;
    // The coordinator has answered, and wants to see that this rank lives.
    if (absl::StrContains(membership.status().message(), rpc::kCallOver) &&
        left() > -kAnswerGrace) {
      std::this_thread::sleep_for(std::chrono::milliseconds(20));
      continue;
    }
    const std::string problem = absl::StrCat(
        "rank ", options.rank, " could not reach the coordinator at ", options.coordinator, " in ",
        base::DurationText(base::Now() - start), " (", membership.status().message(), ")");
    if (left() <= 0) {
      return absl::DeadlineExceededError(
          absl::StrCat(problem, "; start `weftd coordinator`, or check WEFT_COORDINATOR"));
    }
    if (base::Now() - start > kWarnAfter && !std::exchange(warned, true)) {
      base::LogWarning(absl::StrCat(problem, "; still trying"));
    }
    std::this_thread::sleep_for(std::chrono::nanoseconds(std::min(pause, left())));
  }
}

}  // namespace weft::control
