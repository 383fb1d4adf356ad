#include "api/nccl/net/net.h"

#include <algorithm>
#include <array>

#include "api/nccl/abi.h"
#include "base/status.h"

namespace weft::nccl {
namespace {

// On tcp the first links of a communicator each get a port, and so a flow, of their own. The rest
// share ports, to bound descriptors and the cost of polling. These still spread over the loops,
// since they are the ring's if a barrier has connected the trees first.
constexpr int kSoloPorts = 8;
constexpr int kSharedPeers = 16;
constexpr int kMostRdmaPeers = 128;
// Each of a link's flows has a port of its own, so only this many links get several.
constexpr int kWideLinks = 8;
constexpr int kMostFlows = 4;
// Each step of a ring waits for the last. On a link this fast, a loop that sleeps and then has to
// wait for a core holds them all up.
constexpr uint32_t kSpinMbps = 20000;

// Less than a second, so that destroying a communicator is prompt whatever its peers do.
constexpr Nanos kLinger = 800 * kMillisecond;

// NCCL's handle is the port's, with the peer index in its last byte.
constexpr size_t kPeerIndexByte = kHandleBytes - 1;

// Where each shelf starts among the loops. The number of a loop's users would mislead, since a
// listener opens flows that its peer may not want.
std::atomic<size_t> next_loop{0};

// Both give the peers of a shelf's next port, when it has had so many links.
int TcpPeers(int links, int loops) {
  if (links < kSoloPorts) return 1;
  return links < kSoloPorts + loops ? std::max(2, kSharedPeers / loops) : kSharedPeers;
}

// One endpoint fills an RDMA link, and each pins up to 110 MB. So every port doubles the room.
int RdmaPeers(int links) { return std::clamp(links, kSharedPeers, kMostRdmaPeers); }

std::unique_ptr<NetComm> NewComm(bool sends) {
  if (sends) return std::make_unique<SendComm>();
  return std::make_unique<RecvComm>();
}

}  // namespace

Net::Net(Runtime& runtime, std::shared_ptr<Monitor> monitor)
    : runtime_(runtime), monitor_(std::move(monitor)) {
  if (runtime_.settings().compression != collnet::Compression::kOff)
    payoff_ = std::make_shared<Payoff>(runtime_.UsesRdma() ? 1 : runtime_.host().link_loops());
  on_failure_ = monitor_->OnOutsideFailure(
      [this](const absl::Status& cause) { Spread(cause).IgnoreError(); });
}

Net::~Net() {
  on_failure_.reset();
  while (!links_.empty()) Drop(links_.front());
}

absl::StatusOr<std::shared_ptr<NetPort>> Net::OpenPort(int device, bool sends, int peers,
                                                       size_t loop) {
  const NetDevice& found = runtime_.devices()[device];
  transport::Host& host = runtime_.host();
  const uint32_t mbps = found.index == transport::PortOptions::kEveryDevice
                            ? host.mbps()
                            : host.discovery().devices[found.index].mbps;
  WEFT_ASSIGN_OR_RETURN(auto worker, host.larger_pool().Acquire(loop % host.link_loops()));
  WEFT_ASSIGN_OR_RETURN(
      auto port,
      NetPort::Open(std::move(worker), monitor_,
                    {.device = found.index,
                     .device_memory = found.pointer_kinds != kHostPointer,
                     .peers = peers,
                     .sends = sends,
                     .spins = mbps == 0 || mbps >= kSpinMbps,
                     .payoff = payoff_,
                     // NCCL never has fewer channels.
                     .mbps = (mbps != 0 ? mbps : kSpinMbps) / std::max(2, channels_.load()),
                     .peer_timeout = runtime_.settings().peer_timeout}));
  if (port->handle().size() > kPeerIndexByte) return absl::InternalError("a handle is too long");
  return port;
}

absl::StatusOr<Link*> Net::AddLink(int device, bool sends) {
  WEFT_RETURN_IF_ERROR(status_);
  WEFT_RETURN_IF_ERROR(runtime_.CheckDevice(device));
  Shelf& shelf = shelves_[{device, sends}];
  const bool rdma = runtime_.UsesRdma();
  const int loops = rdma ? 1 : runtime_.host().link_loops();
  shelf.places.resize(loops);
  Shelf::Place& place = shelf.places[shelf.links % loops];
  std::shared_ptr<NetPort> port = place.port.lock();
  if (port == nullptr || place.free_indices == 0) {
    const int peers = rdma ? RdmaPeers(shelf.links) : TcpPeers(shelf.links, loops);
    if (shelf.links < loops)
      place.loop = shelf.links == 0 ? next_loop++ : shelf.places[0].loop + shelf.links;
    WEFT_ASSIGN_OR_RETURN(port, OpenPort(device, sends, peers, place.loop));
    place.port = port;
    place.free_indices = peers;
  }
  Link& link = links_.emplace_back(Link{.net = *this, .loop = place.loop});
  // NCCL's channels are flows too. More than are needed only make messages finish later.
  const int needed = (runtime_.host().flows() - 1) / channels_ + 1;
  link.most_flows = shelf.links++ < kWideLinks ? std::min(needed, kMostFlows) : 1;
  link.flows.push_back({*this, std::move(port), NewComm(sends), --place.free_indices});
  return &link;
}

absl::StatusOr<Flow*> Net::AddOwnFlow(Link& link, int device, bool sends) {
  // Far from the loops of the first flows, which are neighbours.
  constexpr std::array<size_t, kMostFlows> kQuarters = {0, 2, 1, 3};
  const size_t away = kQuarters[link.flows.size()] * runtime_.host().link_loops() / 4;
  WEFT_ASSIGN_OR_RETURN(auto port, OpenPort(device, sends, /*peers=*/1, link.loop + away));
  return &link.flows.emplace_back(Flow{*this, std::move(port), NewComm(sends)});
}

absl::StatusOr<Link*> Net::Listen(int device, void* handle) {
  const std::scoped_lock lock(mutex_);
  WEFT_ASSIGN_OR_RETURN(Link* const link, AddLink(device, /*sends=*/false));
  Hello hello;
  while (link->flows.size() < link->most_flows) {
    const Flow* flow = AddOwnFlow(*link, device, /*sends=*/false).value_or(nullptr);
    if (flow == nullptr) break;
    WEFT_RETURN_IF_ERROR(flow->port->Accept(*flow->comm, 0, {}));
    hello.handles.push_back(flow->port->handle());
  }
  const Flow& first = link->flows[0];
  WEFT_RETURN_IF_ERROR(first.port->Accept(*first.comm, first.peer_index, std::move(hello)));
  std::string bytes = first.port->handle();
  bytes.resize(kHandleBytes);
  bytes[kPeerIndexByte] = static_cast<char>(first.peer_index);
  std::ranges::copy(bytes, static_cast<char*>(handle));
  return link;
}

absl::StatusOr<Link*> Net::Connect(int device, const void* handle) {
  const std::string_view bytes(static_cast<const char*>(handle), kHandleBytes);
  const std::scoped_lock lock(mutex_);
  const auto found = std::ranges::find(links_, bytes, &Link::dialled);
  Link* link = found == links_.end() ? nullptr : &*found;
  if (link == nullptr) {
    WEFT_ASSIGN_OR_RETURN(link, AddLink(device, /*sends=*/true));
    link->dialled = bytes;
    link->deadline = base::Now() + runtime_.settings().peer_timeout;
    const Flow& first = link->flows[0];
    WEFT_RETURN_IF_ERROR(first.port->Dial(*first.comm, first.peer_index,
                                          {.handle = std::string(bytes.substr(0, kPeerIndexByte))},
                                          static_cast<uint8_t>(bytes[kPeerIndexByte]),
                                          {.flows = static_cast<uint8_t>(link->most_flows)}));
  }
  const absl::StatusOr<bool> connected = Dial(*link, device);
  if (!connected.ok()) {
    Drop(*link);
    return connected.status();
  }
  if (!*connected) return nullptr;
  link->dialled.clear();
  runtime_.NoteLanes(link->flows[0].port->Lanes(*link->flows[0].comm));
  return link;
}

// The first flow says where the others are.
absl::StatusOr<bool> Net::Dial(Link& link, int device) {
  WEFT_ASSIGN_OR_RETURN(const std::optional<Hello> hello,
                        link.flows[0].port->Connected(*link.flows[0].comm, link.deadline));
  if (!hello.has_value()) return false;
  while (link.flows.size() < std::min(link.most_flows, hello->handles.size() + 1)) {
    const transport::Contact peer{hello->handles[link.flows.size() - 1]};
    WEFT_ASSIGN_OR_RETURN(const Flow* flow, AddOwnFlow(link, device, /*sends=*/true));
    WEFT_RETURN_IF_ERROR(flow->port->Dial(*flow->comm, 0, peer, 0, {}));
  }
  return AllConnected(link);
}

absl::StatusOr<bool> Net::AllConnected(const Link& link) {
  for (const Flow& flow : link.flows) {
    WEFT_ASSIGN_OR_RETURN(const auto hello, flow.port->Connected(*flow.comm, link.deadline));
    if (!hello.has_value()) return false;
  }
  return true;
}

// There is no timeout here: the peer dials only once it has heard from all its other peers, and one
// of those may be late for good reason.
absl::StatusOr<Link*> Net::Accept(Link& listener) {
  const std::scoped_lock lock(mutex_);
  std::deque<Flow>& flows = listener.flows;
  WEFT_ASSIGN_OR_RETURN(const std::optional<Hello> hello,
                        flows[0].port->Connected(*flows[0].comm, listener.deadline));
  if (!hello.has_value()) return nullptr;
  // The peer is there, so the other flows have no reason to be late.
  listener.deadline = std::min(listener.deadline, base::Now() + runtime_.settings().peer_timeout);
  for (; flows.size() > std::max<size_t>(1, hello->flows); flows.pop_back())
    flows.back().port->Close(*flows.back().comm, /*deadline=*/0);
  WEFT_ASSIGN_OR_RETURN(const bool connected, AllConnected(listener));
  if (!connected) return nullptr;
  ++listener.holders;
  return &listener;
}

void Net::Close(Link& link) {
  const std::scoped_lock lock(mutex_);
  if (--link.holders == 0) Drop(link);
}

void Net::Drop(Link& link) {
  // After one wait in vain the rest are skipped, or a frozen peer would cost one for every link.
  for (const Flow& flow : link.flows)
    linger_ &= flow.port->Close(*flow.comm, base::Now() + (linger_ ? kLinger : 0));
  links_.remove_if([&](const Link& other) { return &other == &link; });
}

absl::StatusOr<Registrations*> Net::Register(Link& link, const transport::Memory& memory) {
  auto registrations = std::make_unique<Registrations>();
  for (const Flow& flow : link.flows) {
    const absl::StatusOr<Registration*> registration = flow.port->Register(memory);
    if (!registration.ok()) {
      Deregister(link, registrations.release());
      return registration.status();
    }
    registrations->push_back(*registration);
  }
  return registrations.release();
}

void Net::Deregister(Link& link, Registrations* registrations) {
  const std::unique_ptr<Registrations> owned(registrations);
  for (size_t index = 0; index < owned->size(); ++index)
    link.flows[index].port->Deregister(*link.flows[index].comm, *(*owned)[index]);
}

absl::StatusOr<Transfer*> Net::Post(Link& link, std::span<std::byte> buffer,
                                    const Registrations* registrations, bool polled) {
  polled |= !runtime_.settings().nccl_marks_polled_receives;
  Flow& flow = link.flows[link.turn];
  absl::StatusOr<Transfer*> transfer = flow.port->Post(
      *flow.comm, buffer, registrations != nullptr ? (*registrations)[link.turn] : nullptr, polled);
  if (transfer.ok() && *transfer != nullptr) {
    (*transfer)->flow = &flow;
    link.turn = (link.turn + 1) % link.flows.size();
  }
  if (transfer.ok() || absl::IsInvalidArgument(transfer.status())) return transfer;
  return Spread(transfer.status());
}

// Only tcp has several flows, and it has no GPU memory to flush.
absl::StatusOr<Transfer*> Net::Flush(Link& link, std::span<std::byte> buffer,
                                     const Registrations* registrations) {
  Flow& flow = link.flows[0];
  absl::StatusOr<Transfer*> transfer =
      flow.port->Flush(buffer, registrations != nullptr ? registrations->front() : nullptr);
  if (!transfer.ok()) return Spread(transfer.status());
  if (*transfer != nullptr) (*transfer)->flow = &flow;
  return transfer;
}

absl::StatusOr<bool> Net::Test(Transfer& transfer, int* bytes) {
  const Transfer::State state = transfer.state.load(std::memory_order_acquire);
  if (state == Transfer::State::kActive) return false;
  if (state == Transfer::State::kFailed) {
    const Flow& flow = *transfer.flow;
    return flow.net.Spread(flow.port->status());
  }
  if (bytes != nullptr) *bytes = static_cast<int>(transfer.bytes);
  transfer.state.store(Transfer::State::kFree, std::memory_order_release);
  return true;
}

// NCCL tells nobody of an error, so ranks that wait for this one would wait for ever. Failing every
// link passes the cause from neighbour to neighbour instead.
absl::Status Net::Spread(const absl::Status& cause) {
  const std::scoped_lock lock(mutex_);
  status_.Update(cause);
  for (const Link& link : links_) {
    for (const Flow& flow : link.flows) flow.port->Fail(status_);
  }
  return status_;
}

}  // namespace weft::nccl
