#include "transport/testing/simulated_port.h"

#include <algorithm>
#include <cstring>
#include <deque>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "transport/channel/fabric_channel.h"
#include "transport/testing/simulation.h"

namespace weft::transport {
namespace {

// Events outlive connections, so they find them through this.
class SimulatedConnection;
using Address = std::shared_ptr<SimulatedConnection*>;

class PlainRegion final : public Region {
 public:
  RemoteBuffer Remote(const void* pointer) const override {
    return {reinterpret_cast<uintptr_t>(pointer)};
  }
};

class SimulatedConnection final : public Connection {
 public:
  SimulatedConnection(SimulatedNode& node, uint64_t& events, const Geometry& geometry,
                      const base::Versions& versions)
      : node_(node),
        events_(events),
        geometry_(geometry),
        send_area_(geometry.send_bytes()),
        receive_area_(geometry.receive_bytes(), std::byte{0xa5}) {
    common_versions_ = versions;
  }
  ~SimulatedConnection() override {
    HangUp();
    *address_ = nullptr;
  }

  const Address& address() const { return address_; }
  SimulatedNode& node() const { return node_; }
  bool joined() const { return peer_ != nullptr; }

  void Join(SimulatedConnection& peer) {
    peer_ = peer.address_;
    peer_node_ = &peer.node_;
    common_versions_.features &= peer.common_versions_.features;
    peer_area_ = regions_[0]->Remote(peer.receive_area_.data());
    for (int index = 0; index < simulation().faults().lanes; ++index)
      lanes_.emplace_back(*this, index);
    fabric_.emplace(geometry_, send_area_.data(), receive_area_.data(),
                    [this] { return simulation().now(); });
    Bind();
    fabric_->Start();
    for (const std::string& message : std::exchange(unsent_, {})) Send(message);
    node_.Kick();
  }

  void Lose() {
    if (!hung_up_) status_ = absl::UnavailableError("it has died");
    if (fabric_.has_value()) fabric_->Stop();
    ++events_;
  }

  bool Poll() {
    if (!fabric_.has_value()) return false;
    fabric_->Flush();
    if (fabric_->blocked()) node_.Deliver(simulation().Delay(), [] {});
    if (channel_ != nullptr || !fabric_->connected()) return false;
    channel_ = &*fabric_;
    ++events_;
    return true;
  }

  void Tick() {
    if (!fabric_.has_value()) return;
    fabric_->Tick();
    if (fabric_->wedged()) Renew(generation_ + 1);
    const bool cut = IsCut();
    unheard_ticks_ = cut || peer_node_->frozen() ? unheard_ticks_ + 1 : 0;
    lively_ticks_ = unheard_ticks_ == 0 ? lively_ticks_ + 1 : 0;
    if (peer_node_->dead() && !cut) Lose();
  }

  void Send(std::string_view message) override {
    if (!joined()) return unsent_.push_back(std::string(message));
    InOrder([text = std::string(message)](SimulatedConnection& peer) {
      peer.inbox_.push_back(text);
      ++peer.events_;
    });
  }

  std::optional<std::string> Receive() override {
    if (inbox_.empty()) return std::nullopt;
    std::string message = std::move(inbox_.front());
    inbox_.pop_front();
    return message;
  }

  bool local() const override { return node_.host() == peer_node_->host(); }
  bool Delivered() const override { return true; }
  absl::Status status() const override {
    return status_.ok() && fabric_.has_value() ? fabric_->status() : status_;
  }
  std::string Pending() const override { return "no answer"; }
  int silent_ticks() const override { return unheard_ticks_; }
  int stalled_ticks() const override {
    return fabric_.has_value() ? std::min(fabric_->undelivered_ticks(), lively_ticks_) : 0;
  }

  void HangUp() override {
    if (joined()) InOrder([](SimulatedConnection& peer) { peer.Lose(); });
    hung_up_ = true;
    if (fabric_.has_value()) fabric_->Stop();
  }

 private:
  Simulation& simulation() const { return node_.simulation(); }

  static void On(SimulatedNode& node, const Address& address, Nanos delay, auto event) {
    node.Deliver(delay, [address, event = std::move(event)] {
      if (*address != nullptr) event(**address);
    });
  }

  void InOrder(auto event) {
    if (hung_up_ || node_.dead() || IsCut()) return;
    last_arrival_ = std::max(last_arrival_, simulation().now() + simulation().Delay());
    On(*peer_node_, peer_, last_arrival_ - simulation().now(), std::move(event));
  }

  bool Refused() const { return simulation().Chance(simulation().faults().refusal); }
  bool IsCut() const { return simulation().IsCut(node_, *peer_node_); }
  bool Lost() const { return simulation().Chance(simulation().faults().loss) || IsCut(); }

  class SimulatedLane final : public Lane {
   public:
    SimulatedLane(SimulatedConnection& connection, int index) : self_(connection), index_(index) {}

    void SetListener(Listener* listener) override { self_.listener_ = listener; }

    bool gathers() const override { return true; }

    bool Send(std::span<const std::byte> message) override {
      if (self_.Refused()) return false;
      if (self_.Lost()) return true;
      self_.Across(index_,
                   [copy = std::vector(message.begin(), message.end())](SimulatedConnection& peer) {
                     if (!peer.IsCut()) peer.listener_->OnMessage(copy);
                   });
      return true;
    }

    bool Write(const WriteArgs& write) override {
      if (self_.Refused()) return false;
      self_.Later([write, lane = index_](SimulatedConnection& self) { self.Transmit(lane, write); },
                  self_.local() ? 0 : self_.node_.Occupy(write.source.size() + write.tail.size()));
      return true;
    }

   private:
    SimulatedConnection& self_;
    const int index_;
  };

  // These two drop `event` if its endpoint has been closed by then.
  void Later(std::function<void(SimulatedConnection&)> event, Nanos after = 0) {
    On(node_, address_, after + simulation().Delay(), IfCurrent(std::move(event)));
  }
  void Across(int lane, std::function<void(SimulatedConnection&)> event) {
    const Nanos stall =
        std::max(simulation().StalledFor(node_, lane), simulation().StalledFor(*peer_node_, lane));
    // A stall keeps order, as TCP does, and later lanes are slower.
    const Nanos delay = simulation().Delay() * (lane + 1);
    Nanos& last = last_stalled_[lane];
    if (stall > 0 || last > simulation().now())
      last = std::max(last, simulation().now() + stall) + 1;
    On(*peer_node_, peer_,
       std::max(delay * static_cast<int>(last <= simulation().now()), last - simulation().now()),
       IfCurrent(std::move(event)));
  }
  std::function<void(SimulatedConnection&)> IfCurrent(
      std::function<void(SimulatedConnection&)> event) const {
    return [generation = generation_, event = std::move(event)](SimulatedConnection& at) {
      if (at.generation_ == generation && at.listener_ != nullptr) event(at);
    };
  }

  void Transmit(int lane, const Lane::WriteArgs& write) {
    const auto done = [token = write.token](SimulatedConnection& self) {
      self.listener_->OnWriteDone(token);
    };
    std::vector copy(write.source.begin(), write.source.end());
    copy.insert(copy.end(), write.tail.begin(), write.tail.end());
    const Simulation::Tap& tap = simulation().tap();
    const bool lost = (tap && tap(node_, *peer_node_, copy, write.tail.size())) || Lost();
    if (lost || !write.confirm) Later(done);
    if (lost) return;

    Across(lane, [lane, write, done, copy = std::move(copy)](SimulatedConnection& peer) {
      // NOLINTNEXTLINE(performance-no-int-to-ptr): simulated regions use virtual addresses.
      std::memcpy(reinterpret_cast<void*>(write.target.address), copy.data(), copy.size());
      if (write.confirm) peer.Across(lane, done);
      peer.Later([immediate = write.immediate](SimulatedConnection& self) {
        if (!self.IsCut()) self.listener_->OnImmediate(immediate);
      });
    });
  }

  void Bind() {
    std::vector<Route> routes;
    for (SimulatedLane& lane : lanes_) routes.push_back({&lane});
    fabric_->Bind(routes, regions_, {peer_area_});
  }

  // As a real port does, but for this connection alone.
  void Renew(uint32_t generation) {
    fabric_->Unbind();
    generation_ = generation;
    InOrder([generation](SimulatedConnection& peer) {
      if (generation > peer.generation_) peer.Renew(generation);
      if (generation < peer.generation_) return;
      peer.Bind();
      peer.fabric_->Start();
    });
  }

  SimulatedNode& node_;
  uint64_t& events_;
  const Geometry geometry_;
  const Address address_ = std::make_shared<SimulatedConnection*>(this);
  Address peer_;
  SimulatedNode* peer_node_ = nullptr;
  std::vector<std::byte> send_area_;
  std::vector<std::byte> receive_area_;
  const Regions regions_ = {std::make_shared<PlainRegion>()};
  RemoteBuffer peer_area_;
  Lane::Listener* listener_ = nullptr;
  std::deque<SimulatedLane> lanes_;
  std::map<int, Nanos> last_stalled_;
  uint32_t generation_ = 0;
  std::optional<FabricChannel> fabric_;
  std::vector<std::string> unsent_;
  std::deque<std::string> inbox_;
  Nanos last_arrival_ = 0;
  int unheard_ticks_ = 0;
  int lively_ticks_ = 0;
  bool hung_up_ = false;
  absl::Status status_;
};

class SimulatedPort final : public Port, private Task {
 public:
  SimulatedPort(SimulatedNode& node, const PortOptions& options)
      : node_(node), index_(node.simulation().ports().size()), options_(options) {
    contact_.handle = std::to_string(index_) + ";";
    node.simulation().ports().push_back(this);
    node.Add(this);
  }
  ~SimulatedPort() override {
    node_.simulation().ports()[index_] = nullptr;
    node_.Remove(this);
  }

  const Contact& contact() const override { return contact_; }
  const PortOptions& options() const override { return options_; }
  size_t rails() const override { return node_.simulation().faults().lanes; }
  uint32_t mbps() const override { return node_.simulation().faults().mbps; }

  absl::Status Provision(int /*peers*/, const Geometry& geometry) override {
    geometry_ = geometry;
    contact_.keys = "keys";
    return absl::OkStatus();
  }

  std::unique_ptr<Connection> Dial(int peer_index, const Contact& peer, int index_there) override {
    auto connection = AddPeer(peer_index);
    Ring(node_, connection->address(), std::stoul(peer.handle), index_there);
    return connection;
  }

  std::unique_ptr<Connection> Accept(int peer_index, std::string_view /*keys*/) override {
    return AddPeer(peer_index);
  }

  absl::StatusOr<Regions> Register(const Memory& /*memory*/) override {
    return Regions{std::make_shared<PlainRegion>()};
  }

  bool Copy(size_t /*rail*/, const Regions& /*from*/, std::span<const std::byte> source,
            const Regions& /*to*/, std::byte* target, std::atomic<CopyState>& outcome) override {
    std::ranges::copy(source, target);
    outcome = CopyState::kDone;
    return true;
  }

 private:
  std::unique_ptr<SimulatedConnection> AddPeer(int peer_index) {
    auto connection =
        std::make_unique<SimulatedConnection>(node_, events_, geometry_, options_.versions);
    peers_[peer_index] = connection->address();
    return connection;
  }

  // Keeps trying until the other end expects the call.
  static void Ring(SimulatedNode& node, const Address& caller, size_t port, int peer_index) {
    node.Deliver(kMillisecond + node.simulation().Delay(), [&node, caller, port, peer_index] {
      if (*caller == nullptr) return;
      auto* peer = static_cast<SimulatedPort*>(node.simulation().ports()[port]);
      if (peer == nullptr || peer->node_.dead()) return (*caller)->Lose();
      const auto found = peer->peers_.find(peer_index);
      if (found == peer->peers_.end() || *found->second == nullptr || peer->node_.frozen() ||
          node.simulation().IsCut(node, peer->node_)) {
        return Ring(node, caller, port, peer_index);
      }
      (*caller)->Join(**found->second);
      (*found->second)->Join(**caller);
    });
  }

  bool Poll() override {
    bool active = false;
    for (const auto& [peer_index, address] : peers_)
      active |= *address != nullptr && (*address)->Poll();
    return active;
  }

  void Tick() override {
    for (const auto& [peer_index, address] : peers_) {
      if (*address != nullptr) (*address)->Tick();
    }
  }

  SimulatedNode& node_;
  const size_t index_;
  const PortOptions options_;
  Contact contact_;
  Geometry geometry_;
  std::map<int, Address> peers_;
};

}  // namespace

std::unique_ptr<Port> OpenSimulatedPort(SimulatedNode& node, const PortOptions& options) {
  return std::make_unique<SimulatedPort>(node, options);
}

}  // namespace weft::transport
