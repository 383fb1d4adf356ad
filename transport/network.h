// What sessions and shards see of the world: a clock, and ports that connect to peers.
// Production and the simulation each implement it. Everything here belongs to one progress loop,
// and nothing blocks.
#ifndef WEFT_TRANSPORT_NETWORK_H_
#define WEFT_TRANSPORT_NETWORK_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "base/clock.h"
#include "base/versions.h"
#include "transport/channel/channel.h"
#include "transport/channel/fabric_channel.h"
#include "transport/channel/lane.h"
#include "transport/contact.h"
#include "transport/loop/slack.h"
#include "transport/port/port_options.h"

namespace weft::transport {

// A control link and a channel to one peer. Destroy it before its port.
class Connection {
 public:
  virtual ~Connection() = default;

  // Null until a message has crossed the lane both ways; from then on it stays.
  Channel* channel() const { return channel_; }
  // The same channel if it runs over the fabric, for direct writes.
  FabricChannel* fabric_channel() const {
    const bool fabric = channel_ != nullptr && channel_->kind() == metrics::LaneKind::kFabric;
    return fabric ? static_cast<FabricChannel*>(channel_) : nullptr;
  }

  // Once there is a channel: whether its data stays on this host.
  virtual bool local() const { return channel_->kind() == metrics::LaneKind::kMapped; }

  // Once there is a channel: what both ends speak. They go by the newest of those.
  const base::Versions& common_versions() const { return common_versions_; }

  // Control messages are reliable and ordered, and may be sent before the link is up.
  virtual void Send(std::string_view message) = 0;
  virtual std::optional<std::string> Receive() = 0;
  // Whether the peer has all that were sent.
  virtual bool Delivered() const = 0;

  // Not OK once the peer is dead (kUnavailable), incompatible (kUnimplemented), breaks the protocol
  // (kDataLoss) or something local failed. The text reads on from the peer's name: "rank 3: ...".
  // Receive what is left before acting on it. Connecting has no timeout of its own.
  virtual absl::Status status() const = 0;
  // What connecting still waits for, for the message of a timeout.
  virtual std::string Pending() const = 0;
  // For how long the peer has sent no heartbeat, or has not answered on the lane.
  virtual int silent_ticks() const = 0;
  // For how long the peer has answered heartbeats, and taken none of the data that it was sent. A
  // peer that is only late takes it all the same.
  virtual int stalled_ticks() const = 0;
  // Not OK once that has lasted so long. The text reads on from the peer's name.
  absl::Status CheckProgress(int timeout_ticks) const;
  // For people, once there is a channel: each lane, and why each other candidate was left out.
  virtual std::vector<std::string> Lanes() const { return {}; }
  // The peer has finished: stop talking to it. What has arrived stays readable.
  virtual void HangUp() = 0;

 protected:
  std::string LaneNames() const;

  Channel* channel_ = nullptr;
  base::Versions common_versions_;
};

// A listener and fabric endpoints, for one group, lease or NCCL connection. Each peer has a
// *peer index*, which is used once, and rings of its own. Destroying the port is the only way to
// make the provider let go of memory with writes in flight.
class Port {
 public:
  static constexpr int kMaxPeers = 1 << (32 - Lane::kImmediateBits);

  virtual ~Port() = default;

  // It has keys once provisioned.
  virtual const Contact& contact() const = 0;
  virtual const PortOptions& options() const = 0;
  // The speed of its devices together, or a guess.
  virtual uint32_t mbps() const = 0;
  // It can grow while a peer connects. Memory must then be registered again for that peer.
  virtual size_t rails() const = 0;
  // Opens the endpoints and registers the rings. Once, before the rest.
  virtual absl::Status Provision(int peers, const Geometry& geometry) = 0;

  // One end dials and the other accepts, in either order. `peer_index` is the peer's index here,
  // and `index_there` this end's at the peer. `keys` are the peer's, or empty.
  virtual std::unique_ptr<Connection> Dial(int peer_index, const Contact& peer,
                                           int index_there) = 0;
  virtual std::unique_ptr<Connection> Accept(int peer_index, std::string_view keys) = 0;

  // Registers memory as a source and a target of direct writes. Destroy regions either when no
  // write uses them, or straight after the port and with the loop's lock still held.
  virtual absl::StatusOr<Regions> Register(const Memory& memory) = 0;
  // Copies within this process through one rail's device, which can reach a GPU's memory. Reading
  // from there flushes what the rail has written there before. All must stay until `outcome` is
  // set. Returns false to mean "try later".
  virtual bool Copy(size_t rail, const Regions& from, std::span<const std::byte> source,
                    const Regions& to, std::byte* target, std::atomic<CopyState>& outcome) = 0;

  // Moves its channels' data, and nothing else. The loop calls it on every pass.
  virtual bool Poll() = 0;

  // Changes whenever one of its connections gets a control message, a channel or an error.
  uint64_t events() const { return events_; }

 protected:
  uint64_t events_ = 0;
};

class Network {
 public:
  virtual ~Network() = default;

  virtual Nanos Now() const = 0;
  virtual Slack& slack() = 0;
  // The port is polled from then on, and must not outlive the network.
  virtual absl::StatusOr<std::unique_ptr<Port>> OpenPort(const PortOptions& options) = 0;
};

}  // namespace weft::transport

#endif  // WEFT_TRANSPORT_NETWORK_H_
