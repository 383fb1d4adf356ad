#include "control/client/local_plane.h"

#include <utility>

#include "base/process.h"
#include "base/status.h"
#include "control/client/exchange.h"
#include "control/reducer/lease_client.h"

namespace weft::control {

absl::StatusOr<std::unique_ptr<LocalPlane>> LocalPlane::Create(transport::Host& host,
                                                               PlaneOptions options) {
  WEFT_ASSIGN_OR_RETURN(auto communicator, collnet::Communicator::Listen(
                                               host, {options.rendezvous.size, options.mapped_lanes,
                                                      options.peer_timeout}));
  std::unique_ptr<LocalPlane> plane(new LocalPlane(std::move(options), std::move(communicator)));
  plane->link_mbps_ = host.mbps();
  return plane;
}

LocalPlane::~LocalPlane() {
  communicator_->OnLoop([&](transport::Loop& loop, collnet::Inlet& /*inlet*/) {
    for (; !proxies_.empty(); proxies_.pop_back()) loop.Remove(proxies_.back().get());
  });
}

absl::StatusOr<uint64_t> LocalPlane::Meet() {
  RendezvousOptions options = options_.rendezvous;
  options.contact = communicator_->contact();
  options.cancelled = [this, &asked = options_.rendezvous.cancelled] {
    return aborted_ || (asked && asked());
  };
  if (options.size == 1) {
    membership_ = {.group_id = base::RandomWord() | 1, .contacts = {options.contact}};
    return membership_.group_id;
  }
  absl::StatusOr<Membership> met = options.exchange ? MeetByExchange(options) : Rendezvous(options);
  if (!met.ok()) return aborted_ ? communicator_->status() : met.status();
  membership_ = *std::move(met);
  return membership_.group_id;
}

absl::StatusOr<DataPlane::Connected> LocalPlane::Connect(metrics::GroupRecorder& recorder) {
  const RendezvousOptions& place = options_.rendezvous;
  const auto lease = [&](int senders, int strands,
                         collnet::NewsHandler handler) -> absl::StatusOr<std::shared_ptr<void>> {
    if (place.coordinator.empty() && options_.relay_lease) {
      return options_.relay_lease(
          {membership_.group_id, senders, link_mbps_, transport::kWireVersions, strands},
          std::move(handler));
    }
    return LeaseClient::Start({place.coordinator, place.job, membership_.group_id, senders, strands,
                               transport::kWireVersions, link_mbps_},
                              std::move(handler));
  };
  WEFT_RETURN_IF_ERROR(communicator_->Join({.rank = place.rank,
                                            .members = std::move(membership_.contacts),
                                            .reducers = options_.reducers,
                                            .lease = lease,
                                            .lease_timeout = place.timeout,
                                            .observer = &recorder,
                                            .compression = options_.compression,
                                            .full_service = true}));
  return Connected{communicator_->OnOneHost(), communicator_->Lanes()};
}

void LocalPlane::Abort(std::string_view reason) {
  communicator_->Abort(reason);
  aborted_ = true;
}

absl::StatusOr<base::Fd> LocalPlane::OpenFifo(fifo::ProxyOptions options) {
  options.rank = options_.rendezvous.rank;
  options.ranks = options_.rendezvous.size;
  WEFT_ASSIGN_OR_RETURN(auto ends, fifo::End::Create(fifo::LayoutFor(options.ranks)));
  absl::Status status;
  communicator_->OnLoop([&](transport::Loop& loop, collnet::Inlet& inlet) {
    if (!proxies_.empty())
      options.may_begin = [earlier = proxies_.back().get()] { return earlier->CaughtUp(); };
    auto proxy = fifo::Proxy::Create(std::move(ends.first), inlet, std::move(options));
    status = proxy.status();
    if (proxy.ok()) loop.Add(proxies_.emplace_back(*std::move(proxy)).get());
  });
  WEFT_RETURN_IF_ERROR(status);
  return std::move(ends.second);
}

}  // namespace weft::control
