#ifndef WEFT_COLLNET_SESSION_MESH_H_
#define WEFT_COLLNET_SESSION_MESH_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "base/versions.h"
#include "collnet/wire/messages.h"
#include "metrics/group_observer.h"
#include "transport/contact.h"
#include "transport/network.h"

namespace weft::collnet {

// One rank's connections to all the others. A *member* is a position in the list of contacts that
// all ranks share; which rank sits there is learnt when it connects, since NCCL's order is not its
// ranks'.
class Mesh {
 public:
  // `port` has a peer index for each member, and its contact is one of them. `names` are as
  // for NameOf, or empty.
  static absl::StatusOr<std::unique_ptr<Mesh>> Connect(std::unique_ptr<transport::Port> port,
                                                       const Member& self,
                                                       std::span<const transport::Contact> members,
                                                       std::vector<int> names = {});

  int self() const { return self_; }
  int rank() const { return RankOf(self_); }
  int size() const { return static_cast<int>(peers_.size()); }
  int RankOf(int member) const { return peers_[member].rank; }
  // What people know that rank as. Between hosts, it is the rank that carries this strand there.
  int NameOf(int rank) const { return names_.empty() ? rank : names_[rank]; }
  int name() const { return NameOf(rank()); }
  transport::Port& port() const { return *port_; }
  uint64_t events() const { return port_->events(); }

  // By rank, once every peer has said its rank and has a channel.
  std::optional<std::vector<transport::Channel*>> Channels() const;
  // Once there are channels: the version and features that every member has.
  base::Protocol protocol() const;
  // Once there are channels: the least that a member asks for.
  Compression compression() const;
  // Once there are channels: how many bulk strands every member can run, and the members of one.
  int strands() const;
  std::vector<transport::Contact> StrandMembers(int strand) const;
  // Once there are channels, by rank.
  const Member& IntroductionOf(int rank) const { return peers_[members_[rank]].said; }
  bool SharesMemory(int rank) const;
  // Once there are channels: whether every member has set that.
  bool full_service() const;
  // Once there are channels: the members that run on that one's CPUs, itself included.
  int Sharers(int member) const;
  // Call it each tick while connecting. It fails once no further peer has connected for that long.
  std::optional<Failure> TickConnecting(int timeout_ticks);

  void Send(int rank, const Message& message);
  void Broadcast(const Message& message);
  // Passes on each message that has come, unless only a later release knows it.
  // Returns the first peer's own breach of the protocol.
  std::optional<Failure> Receive(absl::FunctionRef<void(int member, Message& message)> handle);
  // The first peer that is dead, or has been silent for too long.
  std::optional<Failure> Check(int timeout_ticks) const;

  bool HasLeft(int rank) const;
  // Whether every peer has all that this rank sent.
  bool Drain();
  void Forget(uint64_t allocation);
  // Each distinct line of the connections' Lanes, and how many peers it holds for.
  std::vector<std::string> Lanes() const;
  void Report(metrics::GroupObserver& observer) const;

 private:
  struct Peer {
    std::unique_ptr<transport::Connection> connection;  // Null for this rank.
    int rank = 0;                                       // A guess until it is introduced.
    bool introduced = false;
    bool left = false;
    Member said;

    bool connected() const { return connection == nullptr || connection->channel() != nullptr; }
    bool present() const { return connection != nullptr && !left; }
  };

  Mesh() = default;
  // Who is not connected yet, and why.
  std::string Missing() const;
  std::optional<Failure> Introduce(int member, Member& introduction);

  std::unique_ptr<transport::Port> port_;
  std::vector<Peer> peers_;
  std::vector<int> members_;  // By rank; -1 until known.
  std::vector<int> names_;
  int self_ = 0;
  int connected_at_tick_ = 0;
  int stuck_ticks_ = 0;
};

}  // namespace weft::collnet

#endif  // WEFT_COLLNET_SESSION_MESH_H_
