#include "transport/port/host_port.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/encoding.h"
#include "base/log.h"
#include "base/status.h"
#include "transport/port/host_connection.h"

namespace weft::transport {
namespace {

// Every peer reconnects after a renewal, and needs time for that.
constexpr int kTicksBetweenRenewals = Ticks(3 * kSecond);

bool Valid(const Geometry& geometry) {
  for (const auto& sizes : {geometry.send, geometry.receive}) {
    for (const uint32_t size : sizes) {
      if (!std::has_single_bit(size) || size < 4096 || size > Geometry::kMaxRingBytes) return false;
    }
  }
  return true;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Port>> HostPort::Open(Worker& worker, const PortOptions& options) {
  const Wiring& wiring = worker.wiring();
  const std::vector<Device>& devices = wiring.discovery.devices;
  const bool every = options.device == PortOptions::kEveryDevice;
  if (!every && options.device >= devices.size()) {
    return absl::InvalidArgumentError(
        absl::StrCat("there is no device ", options.device, ": this host has ", devices.size()));
  }
  LaneOffer offer = OfferLanes(wiring.discovery, options, wiring.rails_per_device);
  WEFT_ASSIGN_OR_RETURN(auto listener,
                        Listener::Open(worker.loop(), ListenAddresses(wiring.discovery, options),
                                       wiring.ports, options.mapped_lanes, options.versions));
  return std::unique_ptr<Port>(
      new HostPort(worker, options, std::move(offer), std::move(listener)));
}

HostPort::HostPort(Worker& worker, const PortOptions& options, LaneOffer offer,
                   std::unique_ptr<Listener> listener)
    : worker_(worker),
      options_(options),
      listener_(std::move(listener)),
      contact_{listener_->handle().Encode()},
      keys_{.offer = std::move(offer), .cpu_pool = worker.wiring().cpu_pool.id},
      ticks_since_renewal_(kTicksBetweenRenewals) {
  loop().Add(this);
}

HostPort::~HostPort() { loop().Remove(this); }

absl::Status HostPort::Provision(int peers, const Geometry& geometry) {
  if (peers_ != 0 || peers < 1 || peers > kMaxPeers || !Valid(geometry)) {
    return absl::InternalError("a port was provisioned twice, or beyond its limits");
  }
  peers_ = peers;
  geometry_ = geometry;
  if (options_.mapped_only) return absl::OkStatus();
  WEFT_ASSIGN_OR_RETURN(send_rings_, base::Mapping::Hot(peers * geometry.send_bytes()));
  keys_.probe_offset = peers * geometry.receive_bytes();
  WEFT_ASSIGN_OR_RETURN(receive_rings_,
                        base::Mapping::Hot(keys_.probe_offset + FabricChannel::kProbeBytes));
  const size_t count = RailCount(keys_.offer);
  keys_.rails.resize(count);
  send_regions_.resize(count);
  receive_regions_.resize(count);
  for (size_t index = 0; index < count; ++index) {
    const bool every = options_.device == PortOptions::kEveryDevice;
    if (discovery().provider == "tcp" && index < keys_.offer.devices.size())
      keys_.addresses.push_back(discovery().devices[every ? index : options_.device].address);
    rails_.emplace_back(worker_, every ? index % keys_.offer.devices.size() : options_.device);
    WEFT_RETURN_IF_ERROR(OpenRail(index));
  }
  keys_.protocol = rails_[0].Protocol();
  contact_.keys = base::Encode(keys_);
  return absl::OkStatus();
}

absl::Status HostPort::OpenRail(size_t index) {
  Rail& rail = rails_[index];
  const size_t planned = keys_.rails.size();
  auto& keys = index < planned ? keys_.rails[index] : keys_.extras[index - planned].keys;
  keys = {};
  WEFT_RETURN_IF_ERROR(rail.Open(peers_, options_.dispensable));
  WEFT_ASSIGN_OR_RETURN(send_regions_[index],
                        rail.Register({{send_rings_.data(), send_rings_.size()}}, FI_WRITE));
  WEFT_ASSIGN_OR_RETURN(
      receive_regions_[index],
      rail.Register({{receive_rings_.data(), receive_rings_.size()}}, FI_REMOTE_WRITE));
  keys = {rail.name(), receive_regions_[index]->Remote(receive_rings_.data())};
  return absl::OkStatus();
}

base::Address HostPort::Source(const base::Address& chosen) const {
  std::optional<base::Address> alike;
  for (size_t index = 0; index < discovery().candidates(); ++index) {
    const base::Address& address = discovery().candidate(index).address;
    if (address == chosen) return chosen;
    if (!alike.has_value() && address.version == chosen.version) alike = address;
  }
  return alike.value_or(chosen);
}

absl::Status HostPort::OpenRailAt(const base::Address& address) {
  if (keys_.addresses.empty() || keys_.RailAt(address).has_value() ||
      keys_.extras.size() == kMaxExtraRails) {
    return absl::OkStatus();
  }
  for (size_t index = 0; index < discovery().candidates(); ++index) {
    if (discovery().candidate(index).address != address) continue;
    keys_.extras.push_back({address});
    rails_.emplace_back(worker_, index);
    send_regions_.emplace_back();
    receive_regions_.emplace_back();
    WEFT_RETURN_IF_ERROR(OpenRail(rails_.size() - 1));
    contact_.keys = base::Encode(keys_);
    break;
  }
  return absl::OkStatus();
}

void HostPort::Renew(uint32_t generation) {
  for (HostConnection* connection : connections_) connection->Unbind();
  for (Rail& rail : rails_) rail.Close();
  for (size_t index = 0; index < rails_.size(); ++index) {
    if (const absl::Status status = OpenRail(index); !status.ok()) {
      base::LogWarning(absl::StrCat("going on without a rail: ", status.message()));
      rails_[index].Close();
    }
  }
  keys_.generation = generation;
  contact_.keys = base::Encode(keys_);
  ticks_since_renewal_ = 0;
  for (HostConnection* connection : connections_) connection->OnRenewed();
}

std::unique_ptr<Connection> HostPort::Dial(int peer_index, const Contact& peer, int index_there) {
  auto connection = std::make_unique<HostConnection>(*this, peer_index, peer.keys);
  connections_.push_back(connection.get());
  connection->Dial(peer.handle, index_there);
  return connection;
}

std::unique_ptr<Connection> HostPort::Accept(int peer_index, std::string_view keys) {
  auto connection = std::make_unique<HostConnection>(*this, peer_index, keys);
  connections_.push_back(connection.get());
  connection->Accept();
  return connection;
}

absl::StatusOr<Regions> HostPort::Register(const Memory& memory) {
  Regions regions;
  for (Rail& rail : rails_) {
    if (!rail.open()) return absl::UnavailableError("a network device has gone");
    WEFT_ASSIGN_OR_RETURN(
        regions.emplace_back(),
        rail.Register(memory, FI_WRITE | FI_REMOTE_WRITE | FI_READ | FI_REMOTE_READ));
    // Peers hold these keys, and a copy has nobody to send it again.
    renewable_ &= !rail.binds_regions() && !memory.device;
  }
  return regions;
}

bool HostPort::Copy(size_t rail, const Regions& from, std::span<const std::byte> source,
                    const Regions& to, std::byte* target, std::atomic<CopyState>& outcome) {
  return rails_[rail].open() && rails_[rail].Copy(*from[rail], source, *to[rail], target, outcome);
}

absl::StatusOr<std::unique_ptr<FabricChannel>> HostPort::OpenChannel(int peer_index) {
  if (peer_index < 0 || peer_index >= peers_)
    return absl::InternalError("its peer index does not exist");
  if (options_.mapped_only) return absl::UnavailableError("it cannot share memory any more");
  uses_fabric_ = true;
  return std::make_unique<FabricChannel>(
      geometry_, send_rings_.data() + peer_index * geometry_.send_bytes(),
      receive_rings_.data() + peer_index * geometry_.receive_bytes(), base::Now);
}

absl::StatusOr<RailPlan> HostPort::Bind(FabricChannel& channel, int peer_index,
                                        const PortKeys& peer, int index_there,
                                        const std::optional<Path>& path) {
  const bool by_path = path.has_value() && !keys_.addresses.empty() && !peer.addresses.empty();
  if (!by_path && peer.protocol != keys_.protocol) {
    return absl::UnimplementedError(
        absl::StrCat("it uses the provider ", peer.protocol, " and this end uses ", keys_.protocol,
                     "; set FI_PROVIDER and WEFT_IFNAME alike on both"));
  }
  if (peer.offer.devices.empty() || peer.offer.devices.size() > kMaxRails ||
      peer.rails.size() != RailCount(peer.offer) || peer.rails.size() > kMaxRails ||
      peer.rails.empty() || peer.extras.size() > kMaxExtraRails ||
      (by_path && peer.addresses.size() != peer.offer.devices.size())) {
    return absl::DataLossError("its memory keys are malformed");
  }
  WEFT_ASSIGN_OR_RETURN(
      RailPlan plan, by_path ? PlanRails(keys_, peer, *path) : PlanRails(keys_.offer, peer.offer));
  for (Route& route : plan.routes) {
    const Endpoint::Name& name = peer.rail(route.rail_there).name;
    Rail& rail = rails_[route.rail];
    if (!rail.open() || name.address.empty()) continue;
    WEFT_ASSIGN_OR_RETURN(route.lane, rail.AddLane(peer_index, name, index_there));
    if (by_path && route.rail_there < peer.addresses.size())
      rail.CheckRoute(peer.addresses[route.rail_there]);
  }
  std::vector<RemoteBuffer> areas;
  for (size_t index = 0; index < peer.rail_count(); ++index) {
    const RemoteBuffer& rings = peer.rail(index).rings;
    areas.push_back({rings.address + index_there * geometry_.send_bytes(), rings.key});
  }
  channel.Bind(plan.routes, send_regions_, std::move(areas));
  // A lone lane gets the data whatever a probe would find.
  if (by_path && plan.routes.size() > 1)
    channel.Probe(peer.probe_offset - index_there * geometry_.send_bytes());
  return plan;
}

bool HostPort::Poll() {
  if (!uses_fabric_) return false;
  bool active = false;
  for (Rail& rail : rails_) active |= rail.Poll();
  for (HostConnection* connection : connections_) active |= connection->Poll();
  return active;
}

void HostPort::Tick() {
  listener_->Tick();
  for (Rail& rail : rails_) rail.Tick();
  for (HostConnection* connection : connections_) connection->Tick();
  if (ticks_since_renewal_ < kTicksBetweenRenewals) {
    ++ticks_since_renewal_;
  } else if (renewable_ && std::ranges::any_of(connections_, &HostConnection::wedged)) {
    base::LogWarning("a lane has gone quiet with data in it; reconnecting over those that work");
    Renew(generation() + 1);
  }
}

void HostPort::PrepareSleep(SleepPlan& plan) {
  for (Rail& rail : rails_) rail.PrepareSleep(plan);
  for (HostConnection* connection : connections_) connection->PrepareSleep(plan);
}

}  // namespace weft::transport
