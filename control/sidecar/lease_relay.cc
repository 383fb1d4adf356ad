#include "control/sidecar/lease_relay.h"

#include <cstddef>
#include <functional>

#include "absl/strings/str_cat.h"
#include "base/status.h"

namespace weft::control {
namespace {

constexpr size_t kMaxRequests = 1024;

}  // namespace

absl::Status LeaseRelay::Begin(uint64_t incarnation, const std::string& job,
                               const agent::LeaseRequest& request) {
  if (coordinator_.empty()) {
    return absl::FailedPreconditionError("the sidecar has no --coordinator to lease reducers from");
  }
  if (request.ranks < 1 || request.ranks > collnet::kMaxRanks || clients_.size() >= kMaxRequests) {
    return absl::ResourceExhaustedError(absl::StrCat("a sidecar leases for at most ", kMaxRequests,
                                                     " groups, of 1 to ", collnet::kMaxRanks,
                                                     " ranks"));
  }
  const uint64_t group = request.group_id;
  const uint64_t link =
      request.device.empty() ? 0 : node_ ^ std::hash<std::string>()(request.device);
  const auto pass_on = [this, incarnation, group](collnet::ReducerNews news) {
    deliver_(incarnation, {group, std::move(news)});
  };
  WEFT_ASSIGN_OR_RETURN(
      auto client, LeaseClient::Start({coordinator_, job, group, request.ranks, request.strands,
                                       request.wire_versions, request.mbps, link},
                                      pass_on));
  clients_[{incarnation, group}] = std::move(client);
  return absl::OkStatus();
}

void LeaseRelay::EndAll(uint64_t incarnation) {
  std::erase_if(clients_, [&](const auto& item) { return item.first.first == incarnation; });
}

}  // namespace weft::control
