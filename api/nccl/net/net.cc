#include "api/nccl/net/net.h"

#include <algorithm>
#include <cstring>

#include "api/nccl/abi.h"
#include "base/status.h"

namespace weft::nccl {
namespace {

// The first links of a communicator are its rings and trees. Each gets a port, and so a flow and
// maybe a thread, of its own. The many that all-to-all traffic adds share ports, to bound
// descriptors and the cost of polling.
constexpr int kSoloPorts = 8;
constexpr int kSharedPeers = 16;

// Less than a second, so that destroying a communicator is prompt whatever its peers do.
constexpr Nanos kLinger = 800 * kMillisecond;

// NCCL's handle is the port's, with the peer index in its last byte.
constexpr size_t kPeerIndexByte = kHandleBytes - 1;

}  // namespace

Net::Net(Runtime& runtime, std::shared_ptr<Monitor> monitor)
    : runtime_(runtime), monitor_(std::move(monitor)) {
  on_abort_ = runtime_.agent().OnAbort([this](std::string_view reason) {
    const absl::Status cause = absl::AbortedError(reason);
    monitor_->Failed(cause);
    Spread(cause).IgnoreError();
  });
}

Net::~Net() {
  on_abort_.reset();
  while (!links_.empty()) Drop(links_.front());
}

absl::StatusOr<std::pair<Link*, int>> Net::AddLink(int device, bool sends) {
  WEFT_RETURN_IF_ERROR(status_);
  WEFT_RETURN_IF_ERROR(runtime_.CheckDevice(device));
  Shelf& shelf = shelves_[{device, sends}];
  std::shared_ptr<NetPort> port = shelf.newest.lock();
  if (port == nullptr || shelf.free_indices == 0) {
    const int peers = shelf.opened < kSoloPorts ? 1 : kSharedPeers;
    WEFT_ASSIGN_OR_RETURN(auto worker, runtime_.host().AcquireWorker());
    WEFT_ASSIGN_OR_RETURN(
        port,
        NetPort::Open(std::move(worker), monitor_,
                      {.device = runtime_.devices()[device].index,
                       .device_memory = runtime_.devices()[device].pointer_kinds != kHostPointer,
                       .peers = peers,
                       .sends = sends,
                       .peer_timeout = runtime_.settings().peer_timeout}));
    if (port->handle().size() > kPeerIndexByte) return absl::InternalError("a handle is too long");
    shelf = {port, shelf.opened + 1, peers};
  }
  std::unique_ptr<NetComm> comm;
  if (sends) {
    comm = std::make_unique<SendComm>();
  } else {
    comm = std::make_unique<RecvComm>();
  }
  Link& link = links_.emplace_back(Link{*this, std::move(port), std::move(comm)});
  return std::pair(&link, --shelf.free_indices);
}

absl::StatusOr<Link*> Net::Listen(int device, void* handle) {
  const std::scoped_lock lock(mutex_);
  WEFT_ASSIGN_OR_RETURN(const auto added, AddLink(device, /*sends=*/false));
  const auto [link, peer_index] = added;
  WEFT_RETURN_IF_ERROR(link->port->Accept(*link->comm, peer_index));
  std::string bytes = link->port->handle();
  bytes.resize(kHandleBytes);
  bytes[kPeerIndexByte] = static_cast<char>(peer_index);
  std::ranges::copy(bytes, static_cast<char*>(handle));
  return link;
}

absl::StatusOr<Link*> Net::Connect(int device, const void* handle) {
  const std::string_view bytes(static_cast<const char*>(handle), kHandleBytes);
  const std::scoped_lock lock(mutex_);
  const auto found = std::ranges::find(links_, bytes, &Link::dialled);
  Link* link = found == links_.end() ? nullptr : &*found;
  if (link == nullptr) {
    WEFT_ASSIGN_OR_RETURN(const auto added, AddLink(device, /*sends=*/true));
    link = added.first;
    link->dialled = bytes;
    link->deadline = base::Now() + runtime_.settings().peer_timeout;
    WEFT_RETURN_IF_ERROR(link->port->Dial(*link->comm, added.second,
                                          {.handle = std::string(bytes.substr(0, kPeerIndexByte))},
                                          static_cast<uint8_t>(bytes[kPeerIndexByte])));
  }
  const absl::StatusOr<bool> connected = link->port->Connected(*link->comm, link->deadline);
  if (!connected.ok()) {
    Drop(*link);
    return connected.status();
  }
  if (!*connected) return nullptr;
  link->dialled.clear();
  runtime_.NoteLanes(link->port->Lanes(*link->comm));
  return link;
}

// There is no timeout here: the peer dials only once it has heard from all its other peers, and one
// of those may be late for good reason.
absl::StatusOr<Link*> Net::Accept(Link& listener) {
  const std::scoped_lock lock(mutex_);
  WEFT_ASSIGN_OR_RETURN(const bool connected,
                        listener.port->Connected(*listener.comm, transport::Loop::kNever));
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
  linger_ &= link.port->Close(*link.comm, base::Now() + (linger_ ? kLinger : 0));
  links_.remove_if([&](const Link& other) { return &other == &link; });
}

absl::StatusOr<Transfer*> Net::Post(Link& link, std::span<std::byte> buffer,
                                    const Registration* registration, bool polled) {
  polled |= !runtime_.settings().nccl_marks_polled_receives;
  absl::StatusOr<Transfer*> transfer = link.port->Post(*link.comm, buffer, registration, polled);
  if (transfer.ok() && *transfer != nullptr) (*transfer)->link = &link;
  if (transfer.ok() || absl::IsInvalidArgument(transfer.status())) return transfer;
  return Spread(transfer.status());
}

absl::StatusOr<Transfer*> Net::Flush(Link& link, std::span<std::byte> buffer,
                                     const Registration* registration) {
  absl::StatusOr<Transfer*> transfer = link.port->Flush(buffer, registration);
  if (!transfer.ok()) return Spread(transfer.status());
  if (*transfer != nullptr) (*transfer)->link = &link;
  return transfer;
}

absl::StatusOr<bool> Net::Test(Transfer& transfer, int* bytes) {
  const Transfer::State state = transfer.state.load(std::memory_order_acquire);
  if (state == Transfer::State::kActive) return false;
  if (state == Transfer::State::kFailed) {
    const Link& link = *transfer.link;
    return link.net.Spread(link.port->status());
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
  for (const Link& link : links_) link.port->Fail(status_);
  return status_;
}

}  // namespace weft::nccl
