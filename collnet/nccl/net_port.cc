#include "collnet/nccl/net_port.h"

#include <algorithm>
#include <mutex>
#include <utility>

#include "absl/strings/str_cat.h"
#include "transport/os/status.h"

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
  WEFT_ASSIGN_OR_RETURN(std::unique_ptr<transport::Port> port,
                        self->worker_->OpenPort({.device = options.device, .one_stream = true}));
  WEFT_RETURN_IF_ERROR(port->Provision(
      options.seats, options.sends ? Stream::kGeometry : Stream::kGeometry.Mirrored()));
  self->handle_ = port->contact().handle;
  self->landing_.emplace(*port);
  self->port_ = std::move(port);
  self->worker_->loop().Add(self.get());
  return self;
}

NetPort::~NetPort() {
  const std::scoped_lock lock(worker_->loop());
  worker_->loop().Remove(this);
  port_.reset();
  landing_.reset();
  registrations_.clear();
}

absl::Status NetPort::status() {
  const std::scoped_lock lock(worker_->loop());
  return status_;
}

absl::Status NetPort::Dial(Stream& stream, int seat, const transport::Contact& peer,
                           int seat_there) {
  const std::scoped_lock lock(worker_->loop());
  if (status_.ok()) Seat(stream, port_->Dial(seat, peer, seat_there));
  return status_;
}

absl::Status NetPort::Accept(Stream& stream, int seat) {
  const std::scoped_lock lock(worker_->loop());
  if (status_.ok()) Seat(stream, port_->Accept(seat, /*keys=*/""));
  return status_;
}

void NetPort::Seat(Stream& stream, std::unique_ptr<transport::Connection> connection) {
  streams_.push_back(&stream);
  stream.Open(std::move(connection), monitor_->place(), options_.device_memory, *landing_);
  worker_->loop().Kick();
}

absl::StatusOr<bool> NetPort::Connected(const Stream& stream, Nanos deadline) {
  const std::scoped_lock lock(worker_->loop());
  WEFT_RETURN_IF_ERROR(status_);
  if (stream.connected()) return true;
  WEFT_RETURN_IF_ERROR(stream.status());
  if (os::Now() < deadline) return false;
  return absl::DeadlineExceededError(
      absl::StrCat("no connection within WEFT_PEER_TIMEOUT: ", stream.Pending()));
}

bool NetPort::Close(Stream& stream, Nanos deadline) {
  const std::scoped_lock lock(worker_->loop());
  if (!stream.idle()) FailLocked(monitor_->Abandoned());
  // Offers are of no use to a peer whose receiver has gone.
  const bool drained =
      !options_.sends || worker_->loop().Drive([&] { return stream.Drained(); }, deadline);
  monitor_->AddNetTraffic(stream.TakeTraffic());
  stream.SayGoodbye();
  std::erase(streams_, &stream);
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
  }
  ++found->users;
  return &*found;
}

void NetPort::Deregister(const Stream& stream, Registration& registration) {
  const std::scoped_lock lock(worker_->loop());
  const auto uses = [&](const Stream* user) { return user->Uses(registration); };
  const bool last = --registration.users == 0;
  if (last ? std::ranges::any_of(streams_, uses) || landing_->Uses(registration) : uses(&stream)) {
    FailLocked(monitor_->Abandoned());
  }
  if (last) registrations_.remove_if([](const Registration& known) { return known.users == 0; });
}

absl::StatusOr<Transfer*> NetPort::Post(Stream& stream, std::span<std::byte> buffer,
                                        const Registration* registration, bool polled) {
  if (buffer.size() > kMaxMessageBytes) {
    return absl::InvalidArgumentError(
        absl::StrCat("a message of ", buffer.size(), " bytes is more than NCCL's test can report"));
  }
  if (!buffer.empty() &&
      (registration == nullptr || !Contains(registration->memory.bytes, buffer))) {
    return absl::InvalidArgumentError("a buffer lies outside the memory registered for it");
  }
  const std::scoped_lock lock(worker_->loop());
  WEFT_RETURN_IF_ERROR(status_);
  WEFT_ASSIGN_OR_RETURN(
      Transfer* const transfer,
      stream.Post(buffer, buffer.empty() ? nullptr : registration, polled && !options_.sends));
  if (transfer == nullptr) return nullptr;
  // What can go at once goes from this thread, without waiting for another to wake.
  stream.Poll();
  Check(stream);
  worker_->loop().Kick();
  return transfer;
}

absl::StatusOr<Transfer*> NetPort::Flush(std::span<std::byte> buffer,
                                         const Registration* registration) {
  if (buffer.empty() || registration == nullptr || !registration->memory.device) return nullptr;
  const std::scoped_lock lock(worker_->loop());
  WEFT_RETURN_IF_ERROR(status_);
  worker_->loop().Kick();
  return landing_->Flush(buffer, *registration);
}

std::vector<std::string> NetPort::Lanes(const Stream& stream) {
  const std::scoped_lock lock(worker_->loop());
  return stream.connected() ? stream.Lanes() : std::vector<std::string>();
}

bool NetPort::Poll() {
  if (port_ == nullptr) return false;
  const bool news = std::exchange(events_, port_->events()) != port_->events();
  bool active = false;
  for (Stream* stream : streams_) {
    if (news) stream->ReadControl();
    const bool moved = stream->Poll();
    if (news || moved) Check(*stream);
    active |= moved;
  }
  if (port_ != nullptr) active |= landing_->Poll();
  if (!landing_->status().ok()) FailLocked(landing_->status());
  return active;
}

void NetPort::Tick() {
  for (Stream* stream : streams_) {
    monitor_->AddNetTraffic(stream->TakeTraffic());
    monitor_->SetSilence(stream->peer(), stream->silent_ticks() * transport::kTick);
    stream->Tick(transport::Ticks(options_.peer_timeout));
    Check(*stream);
  }
}

// A stream that never connected reports its own failure, to whoever waits for it.
void NetPort::Check(const Stream& stream) {
  if (!stream.connected()) return;
  if (const absl::Status status = stream.status(); !status.ok()) {
    monitor_->Failed(status, stream.culprit());
    FailLocked(status);
  }
}

void NetPort::Fail(const absl::Status& cause) {
  const std::scoped_lock lock(worker_->loop());
  FailLocked(cause);
}

void NetPort::FailLocked(const absl::Status& cause) {
  if (!status_.ok()) return;
  status_ = cause;
  for (Stream* stream : streams_) {
    monitor_->AddNetTraffic(stream->TakeTraffic());
    stream->Disconnect(cause);
  }
  port_.reset();
  for (Registration& registration : registrations_) registration.regions.clear();
  landing_->Fail();
  for (Stream* stream : streams_) stream->FailTransfers();
}

}  // namespace weft::nccl
