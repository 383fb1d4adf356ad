#include "collnet/session/mesh.h"

#include <algorithm>
#include <array>
#include <map>
#include <ranges>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/encoding.h"
#include "transport/loop/task.h"

namespace weft::collnet {

using metrics::ErrorKind;

absl::StatusOr<std::unique_ptr<Mesh>> Mesh::Connect(std::unique_ptr<transport::Port> port,
                                                    const Member& self,
                                                    std::span<const transport::Contact> members,
                                                    std::vector<int> names) {
  const int rank = self.rank;
  const auto own = std::ranges::find_if(members, [&](const transport::Contact& member) {
    return member.handle.starts_with(port->contact().handle);
  });
  if (own == members.end())
    return absl::InvalidArgumentError("this rank's own handle is not among the members");
  std::unique_ptr<Mesh> mesh(new Mesh);
  mesh->port_ = std::move(port);
  mesh->names_ = std::move(names);
  mesh->self_ = static_cast<int>(own - members.begin());
  mesh->peers_.resize(members.size());
  mesh->members_.resize(members.size(), -1);
  mesh->members_[rank] = mesh->self_;
  for (int member = 0; member < mesh->size(); ++member) {
    Peer& peer = mesh->peers_[member];
    if (member == mesh->self_) {
      peer = {.rank = rank, .introduced = true, .said = self};
      continue;
    }
    peer.rank = member;
    // Each dials those in the half of the circle behind it. Only a dialler learns of a death at
    // once, by being refused, and this way every member is dialled by someone.
    const int behind = (mesh->self_ - member + mesh->size()) % mesh->size();
    const bool dials =
        2 * behind < mesh->size() || (2 * behind == mesh->size() && member < mesh->self_);
    peer.connection = dials ? mesh->port_->Dial(member, members[member], mesh->self_)
                            : mesh->port_->Accept(member, members[member].keys);
  }
  mesh->Broadcast(self);
  return mesh;
}

std::optional<std::vector<transport::Channel*>> Mesh::Channels() const {
  std::vector<transport::Channel*> channels(peers_.size());
  for (const Peer& peer : peers_) {
    if (peer.connection == nullptr) continue;
    if (!peer.introduced || peer.connection->channel() == nullptr) return std::nullopt;
    channels[peer.rank] = peer.connection->channel();
  }
  return channels;
}

base::Protocol Mesh::protocol() const {
  // Ranges that overlap in pairs all overlap, and every pair of members has connected.
  base::Versions common = port_->options().versions;
  for (const Peer& peer : peers_) {
    if (peer.connection != nullptr) common = Common(common, peer.connection->common_versions());
  }
  return {common.newest, common.features};
}

Compression Mesh::compression() const {
  if ((protocol().features & transport::kFeatureCodecs) == 0) return Compression::kOff;
  return std::ranges::min(peers_ | std::views::transform(&Peer::said) |
                          std::views::transform(&Member::compression));
}

bool Mesh::full_service() const {
  return std::ranges::all_of(peers_, [](const Peer& peer) { return peer.said.full_service; });
}

bool Mesh::SharesMemory(int rank) const {
  const Peer& peer = peers_[members_[rank]];
  return peer.connection == nullptr || peer.connection->local();
}

int Mesh::strands() const {
  int fewest = kMaxStrands;
  for (int member = 0; member < size(); ++member) {
    const Member& peer = peers_[member].said;
    fewest = std::min(fewest, static_cast<int>(peer.strands.size()));
    if (fewest > 1 && peer.cpu_pool.cpus > 0)
      fewest = std::min<int64_t>(fewest, peer.cpu_pool.cpus / Sharers(member));
  }
  return fewest;
}

int Mesh::Sharers(int member) const {
  const uint64_t pool = peers_[member].said.cpu_pool.id;
  const auto shares = [&](const Peer& peer) { return peer.said.cpu_pool.id == pool; };
  return pool == 0 ? 1 : static_cast<int>(std::ranges::count_if(peers_, shares));
}

std::vector<transport::Contact> Mesh::StrandMembers(int strand) const {
  std::vector<transport::Contact> members;
  for (const Peer& peer : peers_) members.push_back({peer.said.strands[strand]});
  return members;
}

// A rank whose own links are up goes on waiting: the one that is stuck will say why.
std::optional<Failure> Mesh::TickConnecting(int timeout_ticks) {
  const auto connected = static_cast<int>(std::ranges::count_if(peers_, &Peer::connected));
  if (std::exchange(connected_at_tick_, connected) != connected) stuck_ticks_ = 0;
  if (connected == size() || stuck_ticks_++ < timeout_ticks) return std::nullopt;
  return Failure{.code = absl::StatusCode::kDeadlineExceeded,
                 .kind = ErrorKind::kPeerTimeout,
                 .message = absl::StrCat("rank ", name(),
                                         " timed out connecting (WEFT_PEER_TIMEOUT): ", Missing())};
}

std::string Mesh::Missing() const {
  constexpr int kMostNamed = 8;
  std::string text;
  int missing = 0;
  for (const Peer& peer : peers_) {
    if (peer.connected() || ++missing > kMostNamed) continue;
    absl::StrAppend(&text, text.empty() ? "" : "; ", "rank ", NameOf(peer.rank), ": ",
                    peer.connection->Pending());
  }
  if (missing > kMostNamed) absl::StrAppend(&text, "; and ", missing - kMostNamed, " more");
  return text;
}

void Mesh::Send(int rank, const Message& message) {
  if (members_[rank] >= 0 && peers_[members_[rank]].present()) {
    peers_[members_[rank]].connection->Send(base::Encode(message));
  }
}

void Mesh::Broadcast(const Message& message) {
  const std::string bytes = base::Encode(message);
  for (const Peer& peer : peers_) {
    if (peer.present()) peer.connection->Send(bytes);
  }
}

std::optional<Failure> Mesh::Receive(absl::FunctionRef<void(int member, Message& message)> handle) {
  for (int member = 0; member < size(); ++member) {
    Peer& peer = peers_[member];
    while (peer.present()) {
      const std::optional<std::string> bytes = peer.connection->Receive();
      if (!bytes.has_value()) break;
      if (base::IsUnknown<Message>(*bytes)) continue;
      std::optional<Message> message = base::Decode<Message>(*bytes);
      if (!message.has_value() || peer.introduced == std::holds_alternative<Member>(*message)) {
        return Failure{
            .culprit = NameOf(peer.rank),
            .message = absl::StrCat("rank ", NameOf(peer.rank), " sent a malformed message")};
      }
      if (!peer.introduced) {
        if (auto failure = Introduce(member, std::get<Member>(*message))) return failure;
        continue;
      }
      if (std::holds_alternative<Goodbye>(*message)) {
        peer.left = true;
        peer.connection->HangUp();
      }
      handle(member, *message);
    }
  }
  return std::nullopt;
}

std::optional<Failure> Mesh::Introduce(int member, Member& introduction) {
  const int rank = introduction.rank;
  Failure failure{.code = absl::StatusCode::kFailedPrecondition, .kind = ErrorKind::kMismatch};
  if (introduction.size != size() || rank < 0 || rank >= size()) {
    failure.message =
        absl::StrCat("a member says that it is rank ", rank, " of ", introduction.size,
                     ", but rank ", this->rank(), " was given ", size(), " members");
    return failure;
  }
  if (members_[rank] >= 0) {
    failure.message = absl::StrCat("two members both say that they are rank ", rank);
    return failure;
  }
  const Compression own = peers_[self_].said.compression;
  const Compression theirs = std::min(introduction.compression, Compression::kInt8);
  if (own != theirs && std::max(own, theirs) == Compression::kInt8) {
    failure.message = absl::StrCat("ranks disagree on WEFT_COMPRESS: rank ", this->rank(), " has ",
                                   kCompressionNames[static_cast<size_t>(own)], ", but rank ", rank,
                                   " has ", kCompressionNames[static_cast<size_t>(theirs)],
                                   "; int8 changes results, so give it to all or to none");
    return failure;
  }
  members_[rank] = member;
  introduction.compression = theirs;
  peers_[member].rank = rank;
  peers_[member].introduced = true;
  peers_[member].said = std::move(introduction);
  return std::nullopt;
}

std::optional<Failure> Mesh::Check(int timeout_ticks) const {
  for (const Peer& peer : peers_) {
    if (!peer.present()) continue;
    if (const absl::Status status = peer.connection->status(); !status.ok()) {
      return Failure{
          absl::IsDataLoss(status) ? absl::StatusCode::kUnavailable : status.code(),
          ErrorKind::kPeerLost, NameOf(peer.rank),
          absl::StrCat("rank ", name(), " lost rank ", NameOf(peer.rank), ": ", status.message())};
    }
    if (const absl::Status status = peer.connection->CheckProgress(timeout_ticks); !status.ok()) {
      return Failure{status.code(), ErrorKind::kPeerTimeout, NameOf(peer.rank),
                     absl::StrCat("rank ", name(), " gave up on rank ", NameOf(peer.rank),
                                  " (WEFT_PEER_TIMEOUT): ", status.message())};
    }
    if (peer.connection->silent_ticks() >= timeout_ticks) {
      return Failure{
          absl::StatusCode::kDeadlineExceeded, ErrorKind::kPeerTimeout, NameOf(peer.rank),
          absl::StrCat("rank ", NameOf(peer.rank), " has not answered rank ", name(), " for ",
                       timeout_ticks * transport::kTick / kMillisecond,
                       " ms (WEFT_PEER_TIMEOUT): it is frozen, or the link between them is down")};
    }
  }
  return std::nullopt;
}

bool Mesh::HasLeft(int rank) const { return members_[rank] >= 0 && peers_[members_[rank]].left; }

bool Mesh::Drain() {
  bool drained = true;
  for (const Peer& peer : peers_) {
    if (peer.present() && peer.connection->channel() != nullptr)
      drained &= peer.connection->channel()->Drain() && peer.connection->Delivered();
  }
  return drained;
}

void Mesh::Forget(uint64_t allocation) {
  for (const Peer& peer : peers_) {
    if (peer.present() && peer.connection->channel() != nullptr)
      peer.connection->channel()->Forget(allocation);
  }
}

std::vector<std::string> Mesh::Lanes() const {
  std::vector<std::string> lines;
  std::map<std::string, int> peers;
  for (const Peer& peer : peers_) {
    if (peer.connection == nullptr) continue;
    for (const std::string& line : peer.connection->Lanes()) {
      if (peers[line]++ == 0) lines.push_back(line);
    }
  }
  for (std::string& line : lines)
    absl::StrAppend(&line, " (", peers[line], " of ", size() - 1, " peers)");
  return lines;
}

void Mesh::Report(metrics::GroupObserver& observer) const {
  std::array<metrics::Traffic, 2> totals;
  for (const Peer& peer : peers_) {
    const transport::Channel* channel =
        peer.connection == nullptr ? nullptr : peer.connection->channel();
    if (channel == nullptr) continue;
    totals[static_cast<size_t>(channel->kind())] += channel->traffic();
    observer.SetSilence(peer.rank,
                        peer.left ? 0 : peer.connection->silent_ticks() * transport::kTick);
  }
  for (const metrics::LaneKind lane : {metrics::LaneKind::kFabric, metrics::LaneKind::kMapped}) {
    observer.SetTraffic(lane, /*with_reducers=*/false, totals[static_cast<size_t>(lane)]);
  }
}

}  // namespace weft::collnet
