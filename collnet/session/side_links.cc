#include "collnet/session/side_links.h"

#include <array>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "transport/loop/task.h"

namespace weft::collnet {
namespace {

// A rank that closes says why on the mesh, which may come later than the end of this link.
constexpr int kGraceTicks = transport::Ticks(2 * kSecond);

}  // namespace

absl::StatusOr<std::unique_ptr<SideLinks>> SideLinks::Open(transport::Network& network,
                                                           const transport::PortOptions& options,
                                                           int peers,
                                                           const transport::Geometry& geometry) {
  WEFT_ASSIGN_OR_RETURN(std::unique_ptr<transport::Port> port, network.OpenPort(options));
  WEFT_RETURN_IF_ERROR(port->Provision(peers, geometry));
  return std::unique_ptr<SideLinks>(new SideLinks(std::move(port)));
}

transport::Connection& SideLinks::Link(int rank, int index, const std::string& handle,
                                       int own_index) {
  return *(peers_[rank].connection = own_index < index ? port_->Dial(index, {handle}, own_index)
                                                       : port_->Accept(index, ""));
}

void SideLinks::OnGoodbye(int rank) {
  const auto found = peers_.find(rank);
  if (found != peers_.end() && !std::exchange(found->second.left, true))
    found->second.connection->HangUp();
}

std::optional<Failure> SideLinks::Tick(int own_rank, int timeout_ticks) {
  for (auto& [rank, peer] : peers_) {
    if (peer.left) continue;
    const transport::Connection& connection = *peer.connection;
    if (const absl::Status status = connection.status(); !status.ok()) {
      if (++peer.broken_ticks < kGraceTicks) continue;
      return Failure{absl::IsDataLoss(status) ? absl::StatusCode::kUnavailable : status.code(),
                     metrics::ErrorKind::kPeerLost, rank,
                     absl::StrCat("rank ", own_rank, " lost rank ", rank, ": ", status.message())};
    }
    absl::Status status = connection.CheckProgress(timeout_ticks);
    if (connection.channel() == nullptr && ++peer.unconnected_ticks > timeout_ticks)
      status = absl::DeadlineExceededError(connection.Pending());
    if (connection.silent_ticks() > timeout_ticks + kGraceTicks)
      status = absl::DeadlineExceededError("one of the links between them has gone silent");
    if (status.ok()) continue;
    return Failure{status.code(), metrics::ErrorKind::kPeerTimeout, rank,
                   absl::StrCat("rank ", own_rank, " gave up on rank ", rank,
                                " (WEFT_PEER_TIMEOUT): ", status.message())};
  }
  return std::nullopt;
}

bool SideLinks::Drain() {
  bool drained = true;
  for (const auto& [rank, peer] : peers_) {
    transport::Channel* const channel = peer.connection->channel();
    if (!peer.left && channel != nullptr)
      drained &= channel->Drain() && peer.connection->Delivered();
  }
  return drained;
}

void SideLinks::Report(metrics::GroupObserver& observer) const {
  std::array<metrics::Traffic, 2> totals;
  for (const auto& [rank, peer] : peers_) {
    if (const transport::Channel* channel = peer.connection->channel())
      totals[static_cast<size_t>(channel->kind())] += channel->traffic();
  }
  for (const metrics::LaneKind lane : {metrics::LaneKind::kFabric, metrics::LaneKind::kMapped})
    observer.SetTraffic(lane, /*with_reducers=*/false, totals[static_cast<size_t>(lane)]);
}

}  // namespace weft::collnet
