#ifndef WEFT_TRANSPORT_PORT_HOST_PORT_H_
#define WEFT_TRANSPORT_PORT_HOST_PORT_H_

#include <cstdint>
#include <deque>
#include <memory>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "base/memory.h"
#include "transport/link/listener.h"
#include "transport/loop/task.h"
#include "transport/network.h"
#include "transport/port/handshake.h"
#include "transport/port/rail.h"
#include "transport/port/rail_plan.h"
#include "transport/port/worker.h"

namespace weft::transport {

class HostConnection;

// A real port: listening sockets, rails, and the registered rings of every peer.
//
// When a channel is wedged the port *renews* itself: it closes its rails, which is the only way to
// shut out late writes, and opens new ones under the next *generation*. What it had posted to its
// other peers is then in doubt too, so each of them renews on hearing of that generation.
class HostPort final : public Port, private Task {
 public:
  // `worker` must outlive the port.
  static absl::StatusOr<std::unique_ptr<Port>> Open(Worker& worker, const PortOptions& options);
  ~HostPort() override;

  const Contact& contact() const override { return contact_; }
  const PortOptions& options() const override { return options_; }
  uint32_t mbps() const override { return TotalMbps(keys_.offer); }
  size_t rails() const override { return rails_.size(); }
  absl::Status Provision(int peers, const Geometry& geometry) override;
  std::unique_ptr<Connection> Dial(int peer_index, const Contact& peer, int index_there) override;
  std::unique_ptr<Connection> Accept(int peer_index, std::string_view keys) override;
  absl::StatusOr<Regions> Register(const Memory& memory) override;
  bool Copy(size_t rail, const Regions& from, std::span<const std::byte> source, const Regions& to,
            std::byte* target, std::atomic<CopyState>& outcome) override;
  bool Poll() override;

  // For its connections.
  Loop& loop() { return worker_.loop(); }
  Listener& listener() { return *listener_; }
  const Geometry& geometry() const { return geometry_; }
  uint32_t generation() const { return keys_.generation; }
  bool renewable() const { return renewable_; }
  absl::StatusOr<std::unique_ptr<FabricChannel>> OpenChannel(int peer_index);
  // `peer` is of this port's generation.
  absl::StatusOr<RailPlan> Bind(FabricChannel& channel, int peer_index, const PortKeys& peer,
                                int index_there, const std::optional<Path>& path);
  // The address to send from, where the kernel would choose `chosen`. The user may have ruled that
  // out.
  base::Address Source(const base::Address& chosen) const;
  // Sees to it that a rail is on that address, if it is one that this host may use on tcp.
  absl::Status OpenRailAt(const base::Address& address);
  void Renew(uint32_t generation);
  void CountEvent() { ++events_; }
  void Remove(HostConnection* connection) { std::erase(connections_, connection); }

 private:
  HostPort(Worker& worker, const PortOptions& options, LaneOffer offer,
           std::unique_ptr<Listener> listener);

  const Discovery& discovery() const { return worker_.wiring().discovery; }
  absl::Status OpenRail(size_t index);
  void Tick() override;
  void PrepareSleep(SleepPlan& plan) override;

  Worker& worker_;
  const PortOptions options_;
  const std::unique_ptr<Listener> listener_;
  Contact contact_;
  PortKeys keys_;
  int peers_ = 0;
  Geometry geometry_;
  base::Mapping send_rings_;
  base::Mapping receive_rings_;
  Regions send_regions_;
  Regions receive_regions_;
  std::deque<Rail> rails_;  // After the memory, so that they close first.
  bool uses_fabric_ = false;
  bool renewable_ = true;
  int ticks_since_renewal_ = 0;
  std::vector<HostConnection*> connections_;
};

}  // namespace weft::transport

#endif  // WEFT_TRANSPORT_PORT_HOST_PORT_H_
