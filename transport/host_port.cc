#include "transport/host_port.h"

#include <bit>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "transport/fabric/endpoint.h"
#include "transport/host_connection.h"
#include "transport/os/codec.h"
#include "transport/os/status.h"

namespace weft::transport {
namespace {

// Contact::keys.
struct Keys {
  std::string protocol;
  std::string address;
  RemoteBuffer rings;  // The receive areas, in seat order.

  void Fields(auto& visit) { visit(protocol, address, rings); }
};

bool Valid(const Geometry& geometry) {
  for (const auto& sizes : {geometry.send, geometry.receive}) {
    for (const uint32_t size : sizes) {
      if (!std::has_single_bit(size) || size < 4096 || size > Geometry::kMaxRingBytes) return false;
    }
  }
  return true;
}

}  // namespace

HostPort::HostPort(Loop& loop, Domain& domain, std::unique_ptr<Listener> listener)
    : loop_(loop),
      domain_(domain),
      listener_(std::move(listener)),
      contact_{os::Encode(listener_->handle())} {
  loop_.Add(this);
}

HostPort::~HostPort() { loop_.Remove(this); }

absl::Status HostPort::Provision(int seats, const Geometry& geometry) {
  if (seats_ != 0 || seats < 1 || seats > kMaxSeats || !Valid(geometry)) {
    return absl::InternalError("a port was provisioned twice, or beyond its limits");
  }
  geometry_ = geometry;
  WEFT_ASSIGN_OR_RETURN(send_rings_, os::Mapping::Anonymous(seats * geometry.send_bytes()));
  WEFT_ASSIGN_OR_RETURN(receive_rings_, os::Mapping::Anonymous(seats * geometry.receive_bytes()));
  WEFT_ASSIGN_OR_RETURN(endpoint_,
                        Endpoint::Open(domain_, seats, seats * FabricChannel::kMaxCompletions));
  WEFT_ASSIGN_OR_RETURN(send_region_,
                        endpoint_->Register({send_rings_.data(), send_rings_.size()}, FI_WRITE));
  WEFT_ASSIGN_OR_RETURN(
      receive_region_,
      endpoint_->Register({receive_rings_.data(), receive_rings_.size()}, FI_REMOTE_WRITE));
  contact_.keys = os::Encode(Keys{endpoint_->Protocol(), endpoint_->address(),
                                  receive_region_->Remote(receive_rings_.data())});
  seats_ = seats;
  return absl::OkStatus();
}

std::unique_ptr<Connection> HostPort::Dial(int seat, const Contact& peer, int seat_there) {
  auto connection = std::make_unique<HostConnection>(*this, seat, peer.keys);
  connections_.push_back(connection.get());
  connection->Dial(peer.handle, seat_there);
  return connection;
}

std::unique_ptr<Connection> HostPort::Accept(int seat, std::string_view keys) {
  auto connection = std::make_unique<HostConnection>(*this, seat, keys);
  connections_.push_back(connection.get());
  connection->Accept();
  return connection;
}

absl::StatusOr<std::unique_ptr<Region>> HostPort::Register(std::span<std::byte> memory) {
  if (seats_ == 0)
    return absl::InternalError("memory was registered before its port was provisioned");
  return endpoint_->Register(memory, FI_WRITE | FI_REMOTE_WRITE);
}

absl::StatusOr<std::unique_ptr<FabricChannel>> HostPort::OpenChannel(int seat,
                                                                     std::string_view keys,
                                                                     int seat_there) {
  if (seat < 0 || seat >= seats_) return absl::InternalError("its seat does not exist");
  std::optional<Keys> peer = os::Decode<Keys>(keys);
  if (!peer.has_value()) return absl::DataLossError("its memory keys are malformed");
  if (peer->protocol != endpoint_->Protocol()) {
    return absl::UnimplementedError(
        absl::StrCat("it uses the provider ", peer->protocol, " and this end uses ",
                     endpoint_->Protocol(), "; set FI_PROVIDER and WEFT_IFNAME alike on both"));
  }
  WEFT_ASSIGN_OR_RETURN(Lane * lane, endpoint_->AddLane(seat, peer->address, seat_there));
  uses_fabric_ = true;
  peer->rings.address += seat_there * geometry_.send_bytes();
  return std::make_unique<FabricChannel>(
      *lane, geometry_,
      FabricChannel::Memory{send_region_.get(), send_rings_.data() + seat * geometry_.send_bytes(),
                            receive_rings_.data() + seat * geometry_.receive_bytes(), peer->rings});
}

bool HostPort::Poll() {
  if (!uses_fabric_) return false;
  bool active = endpoint_->Poll();
  for (HostConnection* connection : connections_) active |= connection->Poll();
  return active;
}

void HostPort::Tick() {
  listener_->Tick();
  for (HostConnection* connection : connections_) connection->Tick();
}

void HostPort::PrepareSleep(SleepPlan& plan) {
  if (uses_fabric_) endpoint_->PrepareSleep(plan);
  for (HostConnection* connection : connections_) connection->PrepareSleep(plan);
}

}  // namespace weft::transport
