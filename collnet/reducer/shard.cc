#include "collnet/reducer/shard.h"

#include <algorithm>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/encoding.h"
#include "base/log.h"
#include "base/signature_check.h"
#include "base/status.h"
#include "collnet/wire/messages.h"

namespace weft::collnet {
namespace {

// Shards that share a thread take turns of this many received bytes.
constexpr size_t kBytesPerTurn = 512 << 10;
// Only large collectives have chunks of this size.
constexpr size_t kStreamingChunkBytes = 16 << 10;
// Ranks have their own timeouts, and say goodbye. These free what a vanished group left. One
// that was only suspended goes on without this shard, and leases another.
constexpr int kUnclaimedTicks = transport::Ticks(60 * kSecond);
constexpr int kAbandonedTicks = transport::Ticks(30 * kSecond);
// Ranks finish a reducer's chunks without it, so hanging up on them costs only a stall. It ends the
// wait for results that never arrive, and for a group that a frozen rank keeps from leaving.
constexpr int kStalledTicks = transport::Ticks(5 * kSecond);
constexpr int kLeavingTicks = transport::Ticks(10 * kSecond);
// Ranks that disagree send different chunks, and say so better themselves within this time.
constexpr int kStrayTicks = transport::Ticks(4 * kSecond);
// Release 1's ranks ignore a reducer's complaint. Once it hangs up they go on without it.
constexpr int kRefusedTicks = transport::Ticks(kSecond);

// Why the record that sets a chunk's size and type is of no use, or null.
const char* FaultOf(std::span<const std::byte> record, Piece& piece, size_t max_chunk) {
  if (!piece.Read(record)) return "it is too short for a header";
  const PieceHeader& header = piece.header;
  if (!CheckTypeAndOp(static_cast<int>(header.type), static_cast<int>(header.op)).ok())
    return "its type or op is unknown";
  if (piece.lends()) return "it refers to shared memory";
  if ((header.codec == Codec::kInt8 || (header.has_term != 0 && piece.term().int8 != 0)) &&
      !HasInt8(header.type))
    return "its type has no int8";
  if (piece.chunk_bytes() > max_chunk) return "it is larger than any chunk";
  return piece.chunk_bytes() % SizeOf(header.type) != 0 ? "it ends within an element" : nullptr;
}

// Whatever else a rank may say is for a later release.
bool SaysGoodbye(transport::Connection& connection) {
  while (const std::optional<std::string> bytes = connection.Receive()) {
    const std::optional<Message> message = base::Decode<Message>(*bytes);
    if (message.has_value() && std::holds_alternative<Goodbye>(*message)) return true;
  }
  return false;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Shard>> Shard::Open(transport::Network& network, int ranks,
                                                   RingSizes ring_sizes, base::Versions versions) {
  std::unique_ptr<Shard> shard(new Shard(network.slack()));
  shard->max_chunk_ = ring_sizes.max_chunk();
  WEFT_ASSIGN_OR_RETURN(shard->port_,
                        network.OpenPort({.rail_sharers = transport::PortOptions::kOneRailEach,
                                          .versions = versions}));
  WEFT_RETURN_IF_ERROR(shard->port_->Provision(ranks, ring_sizes.ToReducer().Mirrored()));
  for (int rank = 0; rank < ranks; ++rank)
    shard->ranks_.push_back({shard->port_->Accept(rank, "")});
  return shard;
}

void Shard::SetGrant(uint32_t mbps) {
  if (std::exchange(grant_, mbps) != mbps)
    ranks_[0].connection->Send(base::Encode(Message(Grant{mbps})));
}

bool Shard::Poll() {
  const bool control = std::exchange(events_seen_, port_->events()) != port_->events();
  if (control) Control();
  size_t spent = 0;
  while (owner_.has_value() && !refused_ticks_.has_value() && spent < kBytesPerTurn) {
    const std::optional<size_t> bytes = ReduceOne();
    if (!bytes.has_value()) break;
    spent += (*bytes + sizeof(PieceHeader)) * ranks_.size();
  }
  if (spent == 0) return control;
  for (const Rank& rank : ranks_) rank.connection->channel()->Flush();
  return true;
}

std::optional<size_t> Shard::ReduceOne() {
  const std::span<const std::byte> record = ranks_[0].connection->channel()->Peek(kContributions);
  if (record.empty()) return std::nullopt;
  Piece piece;
  if (const char* fault = FaultOf(record, piece, max_chunk_)) {
    Refuse(0, absl::StrCat("a record from rank 0: ", fault));
    return std::nullopt;
  }
  const size_t bytes = piece.chunk_bytes();
  if (piece.header.has_term != 0 && piece.term().int8 != 0) piece.header.codec = Codec::kInt8;
  const bool gathered = owner_->Gather(piece.header, {.bytes = static_cast<uint32_t>(bytes)});
  if (gathered) owner_->Reduce(0, bytes, nullptr, nullptr, Stores::kCached);
  if (int rank = owner_->corrupt(); rank != kNobody) {
    if (const std::optional<Piece> other = Majority(); other && other->chunk_bytes() != bytes)
      rank = 0;
    Refuse(rank, absl::StrCat("a record from rank ", rank, ": it cannot be decoded"));
    return std::nullopt;
  }
  if (!gathered) return std::nullopt;
  owner_->Finish();
  reduced_bytes_ += bytes;
  pace_ = bytes >= kStreamingChunkBytes ? transport::Pace::kStreaming : transport::Pace::kUrgent;
  return bytes;
}

void Shard::Refuse(int culprit, std::string_view what) {
  refused_ticks_ = 0;
  const Failure failure{
      .culprit = culprit,
      .message =
          absl::StrCat("cannot use ", what,
                       "; check the sender's memory and link, and that all ranks run one release")};
  base::LogWarning("this reducer " + failure.message);
  for (const Rank& rank : ranks_) rank.connection->Send(base::Encode(Message(failure)));
}

std::optional<Piece> Shard::Majority() const {
  const auto read = [&](size_t index, Piece& piece) {
    return index < ranks_.size() &&
           piece.Read(ranks_[index].connection->channel()->Peek(kContributions));
  };
  Piece first;
  Piece second;
  const bool agree = read(1, first) && read(2, second) &&
                     FaultOf(ranks_[1].connection->channel()->Peek(kContributions), first,
                             max_chunk_) == nullptr &&
                     second.Is(kContributions, first.header, first.chunk_bytes()) &&
                     (!second.coded() || DecodedBytes(second.data) ==
                                             first.chunk_bytes() * second.widening(first.header));
  return agree ? std::optional(first) : std::nullopt;
}

void Shard::RefuseStray() {
  const int rank = owner_->missing();
  const bool outvoted = rank == 1 && Majority().has_value();
  const int culprit = outvoted ? 0 : rank;
  Refuse(culprit,
         absl::StrCat("a record from rank ", culprit, ": it is not a piece of the chunk that rank ",
                      outvoted ? 1 : 0, " sent"));
}

bool Shard::Stalled(const Rank& rank) const {
  const absl::Status status = rank.connection->CheckProgress(kStalledTicks);
  if (!status.ok()) {
    base::LogWarning(
        absl::StrCat("hanging up on rank ", &rank - ranks_.data(), ": ", status.message()));
  }
  return !status.ok();
}

// A rank that is lost does not end the shard. The others must learn of it from their own links, or
// they would blame this reducer.
void Shard::Control() {
  bool anyone_came = false;
  bool anyone_here = false;
  std::vector<transport::Channel*> channels;
  for (Rank& rank : ranks_) {
    transport::Connection& connection = *rank.connection;
    if (!rank.gone &&
        (SaysGoodbye(connection) || !connection.status().ok() || refused_ticks_ >= kRefusedTicks ||
         leaving_ticks_ >= kLeavingTicks || Stalled(rank))) {
      rank.gone = true;
      connection.HangUp();
    }
    if (connection.channel() != nullptr) channels.push_back(connection.channel());
    anyone_came |= rank.gone || connection.channel() != nullptr;
    anyone_here |= !rank.gone && connection.channel() != nullptr &&
                   connection.silent_ticks() < kAbandonedTicks;
  }
  if (!owner_.has_value() && channels.size() == ranks_.size())
    owner_.emplace(channels, choice_, /*results_held=*/true, max_chunk_);
  ended_ = !anyone_here && (anyone_came || ticks_ > kUnclaimedTicks);
}

void Shard::Tick() {
  ticks_ = std::min(ticks_, kUnclaimedTicks) + 1;
  leaving_ticks_ += static_cast<int>(grant_ == 0U);
  stray_ticks_ = owner_.has_value() && owner_->found_stray() ? stray_ticks_ + 1 : 0;
  if (refused_ticks_.has_value()) {
    ++*refused_ticks_;
  } else if (stray_ticks_ >= kStrayTicks) {
    RefuseStray();
  }
  Control();
}

// Its ranks go on without it.
void Shard::OnOutOfMemory() {
  refused_ticks_ = kRefusedTicks;
  Control();
}

metrics::Traffic Shard::traffic() const {
  metrics::Traffic total;
  for (const Rank& rank : ranks_) {
    if (rank.connection->channel() != nullptr) total += rank.connection->channel()->traffic();
  }
  return total;
}

}  // namespace weft::collnet
