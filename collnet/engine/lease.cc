#include "collnet/engine/lease.h"

#include <algorithm>
#include <string>
#include <utility>

#include "collnet/engine/messages.h"
#include "transport/os/codec.h"
#include "transport/os/status.h"

namespace weft::collnet {
namespace {

// Leases that share a thread take turns of this many received bytes.
constexpr size_t kBytesPerTurn = 512 << 10;
// Ranks have their own timeouts, and say goodbye. These only free what a vanished group left.
constexpr int kUnclaimedTicks = transport::Ticks(120 * kSecond);
constexpr int kAbandonedTicks = transport::Ticks(600 * kSecond);

}  // namespace

absl::StatusOr<std::unique_ptr<Lease>> Lease::Open(transport::Network& network, int ranks,
                                                   Staging staging) {
  std::unique_ptr<Lease> lease(new Lease);
  lease->max_chunk_ = staging.max_chunk();
  WEFT_ASSIGN_OR_RETURN(lease->port_, network.OpenPort({.one_stream = true}));
  WEFT_RETURN_IF_ERROR(lease->port_->Provision(ranks, staging.ToReducer().Mirrored()));
  for (int rank = 0; rank < ranks; ++rank)
    lease->ranks_.push_back({lease->port_->Accept(rank, "")});
  return lease;
}

void Lease::SetGrant(uint32_t mbps) {
  if (std::exchange(grant_, mbps) != mbps)
    ranks_[0].connection->Send(os::Encode(Message(Grant{mbps})));
}

bool Lease::Poll() {
  const bool control = std::exchange(events_seen_, port_->events()) != port_->events();
  if (control) Control();
  size_t spent = 0;
  while (owner_.has_value() && spent < kBytesPerTurn) {
    const std::optional<size_t> bytes = ReduceOne();
    if (!bytes.has_value()) break;
    spent += (*bytes + sizeof(PieceHeader)) * ranks_.size();
  }
  if (spent == 0) return control;
  for (const Rank& rank : ranks_) rank.connection->channel()->Flush();
  return true;
}

std::optional<size_t> Lease::ReduceOne() {
  Piece piece;
  if (!piece.Read(ranks_[0].connection->channel()->Peek(kContributions))) return std::nullopt;
  const PieceHeader& header = piece.header;
  const size_t bytes = piece.data.size();
  if (static_cast<int>(header.type) >= kDataTypes || static_cast<int>(header.op) >= kReduceOps ||
      bytes > max_chunk_ || bytes % SizeOf(header.type) != 0 ||
      !owner_->Gather(header, {.bytes = static_cast<uint32_t>(bytes)})) {
    return std::nullopt;
  }
  owner_->Reduce(0, bytes, nullptr, nullptr, Stores::kCached);
  owner_->Finish();
  reduced_bytes_ += bytes;
  return bytes;
}

// A rank that is lost does not end the lease. The others must learn of it from their own links, or
// they would blame this reducer.
void Lease::Control() {
  bool anyone_came = false;
  bool anyone_here = false;
  std::vector<transport::Channel*> channels;
  for (Rank& rank : ranks_) {
    transport::Connection& connection = *rank.connection;
    // The only thing that a rank says to a reducer is goodbye.
    if (!rank.gone && (connection.Receive().has_value() || !connection.status().ok())) {
      rank.gone = true;
      connection.HangUp();
    }
    if (connection.channel() != nullptr) channels.push_back(connection.channel());
    anyone_came |= rank.gone || connection.channel() != nullptr;
    anyone_here |= !rank.gone && connection.channel() != nullptr &&
                   connection.silent_ticks() < kAbandonedTicks;
  }
  if (!owner_.has_value() && channels.size() == ranks_.size())
    owner_.emplace(channels, /*results_held=*/true);
  ended_ = !anyone_here && (anyone_came || ticks_ > kUnclaimedTicks);
}

void Lease::Tick() {
  ticks_ = std::min(ticks_, kUnclaimedTicks) + 1;
  Control();
}

metrics::Traffic Lease::traffic() const {
  metrics::Traffic total;
  for (const Rank& rank : ranks_) {
    if (rank.connection->channel() != nullptr) total += rank.connection->channel()->traffic();
  }
  return total;
}

}  // namespace weft::collnet
