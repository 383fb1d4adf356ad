#ifndef WEFT_TRANSPORT_HOST_PORT_H_
#define WEFT_TRANSPORT_HOST_PORT_H_

#include <memory>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "transport/link/listener.h"
#include "transport/loop.h"
#include "transport/network.h"
#include "transport/os/memory.h"
#include "transport/task.h"

namespace weft::transport {

class Domain;
class Endpoint;
class HostConnection;

// A real port: listening sockets, a libfabric endpoint, and the registered rings of every seat.
class HostPort final : public Port, private Task {
 public:
  // `loop` and `domain` must outlive the port.
  HostPort(Loop& loop, Domain& domain, std::unique_ptr<Listener> listener);
  ~HostPort() override;

  const Contact& contact() const override { return contact_; }
  absl::Status Provision(int seats, const Geometry& geometry) override;
  std::unique_ptr<Connection> Dial(int seat, const Contact& peer, int seat_there) override;
  std::unique_ptr<Connection> Accept(int seat, std::string_view keys) override;
  absl::StatusOr<std::unique_ptr<Region>> Register(std::span<std::byte> memory) override;

  // For its connections.
  Loop& loop() { return loop_; }
  Listener& listener() { return *listener_; }
  const Geometry& geometry() const { return geometry_; }
  absl::StatusOr<std::unique_ptr<FabricChannel>> OpenChannel(int seat, std::string_view keys,
                                                             int seat_there);
  void CountEvent() { ++events_; }
  void Remove(HostConnection* connection) { std::erase(connections_, connection); }

 private:
  bool Poll() override;
  void Tick() override;
  void PrepareSleep(SleepPlan& plan) override;

  Loop& loop_;
  Domain& domain_;
  const std::unique_ptr<Listener> listener_;
  Contact contact_;
  int seats_ = 0;
  Geometry geometry_;
  os::Mapping send_rings_;
  os::Mapping receive_rings_;
  std::unique_ptr<Region> send_region_;
  std::unique_ptr<Region> receive_region_;
  std::unique_ptr<Endpoint> endpoint_;  // After the memory, so that it closes first.
  bool uses_fabric_ = false;            // Polling an endpoint can cost a system call.
  std::vector<HostConnection*> connections_;
};

}  // namespace weft::transport

#endif  // WEFT_TRANSPORT_HOST_PORT_H_
