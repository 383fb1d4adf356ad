#include "api/nccl/net/net_port.h"

#include <algorithm>
#include <mutex>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/status.h"

namespace weft::nccl {
namespace {

bool Contains(std::span<const std::byte> outer, std::span<const std::byte> inner) {
  const uintptr_t offset =
      reinterpret_cast<uintptr_t>(inner.data()) - reinterpret_cast<uintptr_t>(outer.data());
  return offset <= outer.size() && inner.size() <= outer.size() - offset;
}

}  // namespace

NetPort::NetPort(std::shared_ptr<transport::Worker> worker, std::shared_ptr<Monitor> monitor,
                 const Options& options)
    : worker_(std::move(worker)), monitor_(std::move(monitor)), options_(options) {}

absl::StatusOr<std::shared_ptr<NetPort>> NetPort::Open(std::shared_ptr<transport::Worker> worker,
                                                       std::shared_ptr<Monitor> monitor,
                                                       const Options& options) {
  std::shared_ptr<NetPort> self(new NetPort(std::move(worker), std::move(monitor), options));
  const std::scoped_lock lock(self->worker_->loop());
  WEFT_ASSIGN_OR_RETURN(
      std::unique_ptr<transport::Port> port,
      self->worker_->OpenPort(
          {.device = options.device, .rail_sharers = transport::PortOptions::kOneRailEach}));
  WEFT_RETURN_IF_ERROR(port->Provision(
      options.peers, options.sends ? NetComm::kGeometry : NetComm::kGeometry.Mirrored()));
  self->handle_ = port->contact().handle;
  self->bounce_buffers_.emplace(*port);
  self->port_ = std::move(port);
  self->worker_->loop().Add(self.get());
  return self;
}

NetPort::~NetPort() {
  const std::scoped_lock lock(worker_->loop());
  worker_->loop().Remove(this);
  port_.reset();
  bounce_buffers_.reset();
  registrations_.clear();
}

absl::Status NetPort::status() {
  const std::scoped_lock lock(worker_->loop());
  return status_;
}

absl::Status NetPort::Dial(NetComm& comm, int peer_index, const transport::Contact& peer,
                           int index_there, Hello hello) {
  const std::scoped_lock lock(worker_->loop());
  if (status_.ok()) AddPeer(comm, port_->Dial(peer_index, peer, index_there), std::move(hello));
  return status_;
}

absl::Status NetPort::Accept(NetComm& comm, int peer_index, Hello hello) {
  const std::scoped_lock lock(worker_->loop());
  if (status_.ok()) AddPeer(comm, port_->Accept(peer_index, /*keys=*/""), std::move(hello));
  return status_;
}

void NetPort::AddPeer(NetComm& comm, std::unique_ptr<transport::Connection> connection,
                      Hello hello) {
  comms_.push_back(&comm);
  hello.sender = monitor_->place();
  hello.device_memory = options_.device_memory;
  comm.Open(std::move(connection), hello, *bounce_buffers_, worker_->slack(), options_.payoff.get(),
            options_.mbps);
  worker_->loop().Kick();
}

absl::StatusOr<std::optional<Hello>> NetPort::Connected(const NetComm& comm, Nanos deadline) {
  const std::scoped_lock lock(worker_->loop());
  WEFT_RETURN_IF_ERROR(status_);
  if (comm.connected()) return comm.peer_hello();
  WEFT_RETURN_IF_ERROR(comm.status());
  if (base::Now() < deadline) return std::nullopt;
  return absl::DeadlineExceededError(
      absl::StrCat("no connection within WEFT_PEER_TIMEOUT: ", comm.Pending()));
}

bool NetPort::Close(NetComm& comm, Nanos deadline) {
  const std::scoped_lock lock(worker_->loop());
  if (TakePosts()) worker_->loop().Kick();
  if (!comm.idle()) FailLocked(monitor_->Abandoned());
  // Offers are of no use to a peer whose receiver has gone.
  const bool drained =
      !options_.sends || worker_->loop().Drive([&] { return comm.Drained(); }, deadline);
  monitor_->AddNetTraffic(comm.TakeTraffic(), comm.TakeCodecBytes());
  comm.SayGoodbye();
  std::erase(comms_, &comm);
  return drained;
}

absl::StatusOr<Registration*> NetPort::Register(const transport::Memory& memory) {
  if (memory.device && !options_.device_memory)
    return absl::InvalidArgumentError("only host memory can be registered");
  const std::scoped_lock lock(worker_->loop());
  WEFT_RETURN_IF_ERROR(status_);
  auto found = std::ranges::find_if(registrations_, [&](const Registration& known) {
    return Contains(known.memory.bytes, memory.bytes);
  });
  if (found == registrations_.end()) {
    WEFT_ASSIGN_OR_RETURN(transport::Regions regions, port_->Register(memory));
    found = registrations_.insert(found, {memory, std::move(regions)});
  } else if (transport::Regions& known = found->regions; known.size() < port_->rails()) {
    WEFT_ASSIGN_OR_RETURN(const transport::Regions regions, port_->Register(found->memory));
    known.insert(known.end(), regions.begin() + std::ssize(known), regions.end());
  }
  ++found->users;
  return &*found;
}

void NetPort::Deregister(const NetComm& comm, Registration& registration) {
  const std::scoped_lock lock(worker_->loop());
  if (TakePosts()) worker_->loop().Kick();
  const auto uses = [&](const NetComm* user) { return user->Uses(registration); };
  const bool last = --registration.users == 0;
  if (last ? std::ranges::any_of(comms_, uses) || bounce_buffers_->Uses(registration)
           : uses(&comm)) {
    FailLocked(monitor_->Abandoned());
  }
  if (last) registrations_.remove_if([](const Registration& known) { return known.users == 0; });
}

absl::StatusOr<Transfer*> NetPort::Post(NetComm& comm, std::span<std::byte> buffer,
                                        const Registration* registration, bool polled) {
  if (buffer.size() > kMaxMessageBytes) {
    return absl::InvalidArgumentError(
        absl::StrCat("a message of ", buffer.size(), " bytes is more than NCCL's test can report"));
  }
  if (!buffer.empty() &&
      (registration == nullptr || !Contains(registration->memory.bytes, buffer))) {
    return absl::InvalidArgumentError("a buffer lies outside the memory registered for it");
  }
  if (failed_.load(std::memory_order_acquire)) return status();
  Transfer* const transfer =
      comm.Prepare(buffer, buffer.empty() ? nullptr : registration, polled && !options_.sends);
  if (transfer == nullptr) return nullptr;
  // An offer or a small message goes from this thread, without waiting for another to wake.
  std::unique_lock lock(worker_->loop(), std::defer_lock);
  if ((options_.sends && buffer.size() > NetComm::kPieceBytes) || !lock.try_lock()) {
    posts_.Put(&comm);
    return transfer;
  }
  comm.Post();
  TakePosts();
  comm.Poll();
  Check(comm);
  if (!status_.ok()) comm.FailTransfers();
  worker_->loop().Kick();
  return transfer;
}

bool NetPort::TakePosts() {
  const std::vector<NetComm*>& posts = posts_.Take();
  for (NetComm* comm : posts) {
    comm->Post();
    if (!status_.ok()) comm->FailTransfers();
  }
  return !posts.empty();
}

void NetPort::OnOutOfMemory() { FailLocked(base::OutOfMemoryError("on a progress thread")); }

transport::Pace NetPort::pace() const {
  transport::Pace pace = transport::Pace::kIndifferent;
  for (const NetComm* comm : comms_)
    pace =
        std::max(pace, options_.spins && !comm->idle() ? transport::Pace::kUrgent : comm->pace());
  return pace;
}

absl::StatusOr<Transfer*> NetPort::Flush(std::span<std::byte> buffer,
                                         const Registration* registration) {
  if (buffer.empty() || registration == nullptr || !registration->memory.device) return nullptr;
  const std::scoped_lock lock(worker_->loop());
  WEFT_RETURN_IF_ERROR(status_);
  worker_->loop().Kick();
  return bounce_buffers_->Flush(buffer, *registration);
}

std::vector<std::string> NetPort::Lanes(const NetComm& comm) {
  const std::scoped_lock lock(worker_->loop());
  return comm.connected() ? comm.Lanes() : std::vector<std::string>();
}

bool NetPort::Poll() {
  bool active = TakePosts();
  if (port_ == nullptr) return false;
  const bool news = std::exchange(events_, port_->events()) != port_->events();
  for (NetComm* comm : comms_) {
    if (news) comm->ReadControl();
    const bool moved = comm->Poll();
    if (news || moved) Check(*comm);
    active |= moved;
  }
  if (port_ != nullptr) active |= bounce_buffers_->Poll();
  if (!bounce_buffers_->status().ok()) FailLocked(bounce_buffers_->status());
  return active;
}

void NetPort::Tick() {
  for (NetComm* comm : comms_) {
    monitor_->AddNetTraffic(comm->TakeTraffic(), comm->TakeCodecBytes());
    monitor_->SetSilence(comm->peer(), comm->silent_ticks() * transport::kTick);
    comm->Tick(transport::Ticks(options_.peer_timeout));
    Check(*comm);
  }
}

// A comm that never connected reports its own failure, to whoever waits for it.
void NetPort::Check(const NetComm& comm) {
  if (!comm.connected()) return;
  if (const absl::Status status = comm.status(); !status.ok()) {
    monitor_->Failed(status, comm.culprit());
    FailLocked(status);
  }
}

void NetPort::Fail(const absl::Status& cause) {
  const std::scoped_lock lock(worker_->loop());
  FailLocked(cause);
}

void NetPort::FailLocked(const absl::Status& cause) {
  // A shortage of memory may cut this short, and it is then called again.
  if (!status_.ok() && port_ == nullptr) return;
  status_.Update(cause);
  failed_.store(true, std::memory_order_release);
  for (NetComm* comm : comms_) {
    monitor_->AddNetTraffic(comm->TakeTraffic(), comm->TakeCodecBytes());
    comm->Disconnect(status_);
  }
  port_.reset();
  for (Registration& registration : registrations_) registration.regions.clear();
  bounce_buffers_->Fail();
  for (NetComm* comm : comms_) comm->FailTransfers();
}

}  // namespace weft::nccl
