#include "transport/link/listener.h"

#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <utility>

#include "metrics/log.h"
#include "transport/os/codec.h"
#include "transport/os/memory.h"
#include "transport/os/status.h"
#include "transport/os/unix_socket.h"
#include "transport/strangers.h"

namespace weft::transport {
namespace {

constexpr size_t kMaxHelloBytes = 512;
constexpr size_t kMaxCallers = 4096;
constexpr int kHelloTicks = Ticks(10 * kSecond);

void Refuse(FrameSocket& socket, const absl::Status& reason) {
  metrics::LogDebug("refused a caller: " + std::string(reason.message()));
  socket.Send(
      os::Encode(Frame(Refusal{absl::IsUnimplemented(reason), std::string(reason.message())})));
}

absl::StatusOr<Hello> CheckHello(std::string_view frame, const Credentials& credentials) {
  WEFT_RETURN_IF_ERROR(os::Decode<Preamble>(frame).value_or(Preamble{.magic = {}}).Check());
  const std::optional<Hello> hello = os::Decode<Hello>(frame);
  if (!hello.has_value() || !hello->credentials.Matches(credentials)) {
    return absl::UnavailableError("another process or group now listens at its address");
  }
  return *hello;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Listener>> Listener::Open(Loop& loop,
                                                         const std::vector<os::Address>& addresses,
                                                         os::PortRange ports, bool mapped_lanes) {
  std::unique_ptr<Listener> listener(new Listener(loop));
  listener->handle_ = {.credentials = Credentials::Random(), .mapped_lanes = mapped_lanes};
  for (os::Address address : addresses) {
    WEFT_RETURN_IF_ERROR(os::TryPorts(ports, [&](uint16_t port) {
      address.port = port;
      return listener->Listen(address);
    }));
  }
  if (mapped_lanes) {
    WEFT_ASSIGN_OR_RETURN(listener->unix_, os::ListenUnix(listener->handle_.UnixAddress()));
  }
  return listener;
}

absl::Status Listener::Listen(os::Address address) {
  sockaddr_storage storage{};
  auto* name = reinterpret_cast<sockaddr*>(&storage);
  socklen_t length = address.To(storage);
  os::Fd fd(socket(storage.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  // Or closed links would keep a narrow range taken for a minute.
  const int reuse = address.port != 0 ? 1 : 0;
  if (!fd.valid() || setsockopt(fd.get(), SOL_SOCKET, SO_REUSEADDR, &reuse, sizeof(reuse)) != 0 ||
      bind(fd.get(), name, length) != 0 || listen(fd.get(), kMaxCallers) != 0 ||
      getsockname(fd.get(), name, &length) != 0) {
    if (errno == EADDRINUSE)
      return absl::AlreadyExistsError("no port is free at " + address.ToString());
    return os::ErrnoError("listening on " + address.ToString());
  }
  handle_.addresses.push_back(os::Address::From(name).value_or(address));
  return loop_.Watch(tcp_.emplace_back(std::move(fd)).get(), this);
}

Listener::~Listener() {
  for (const os::Fd& socket : tcp_) loop_.Unwatch(socket.get());
}

void Listener::Expect(uint32_t seat, Taker taker) {
  if (!taker) {
    takers_.erase(seat);
    return;
  }
  takers_[seat] = std::move(taker);
  for (auto it = callers_.begin(); it != callers_.end();) {
    const bool waits = it->second.hello.has_value() && it->second.hello->seat == seat;
    it = waits && !Hear(it->second) ? callers_.erase(it) : std::next(it);
  }
}

void Listener::Tick() {
  for (auto it = callers_.begin(); it != callers_.end();) {
    const bool mute = !it->second.hello.has_value() && ++it->second.ticks > kHelloTicks;
    if (mute) CountStranger();
    it = mute ? callers_.erase(it) : std::next(it);
  }
  if (!std::exchange(paused_, false)) return;
  for (const os::Fd& socket : tcp_) loop_.Watch(socket.get(), this).IgnoreError();
}

void Listener::OnReady(int fd) {
  if (const auto socket = std::ranges::find(tcp_, fd, &os::Fd::get); socket != tcp_.end())
    return AcceptCallers(*socket);
  if (const auto found = callers_.find(fd); found != callers_.end() && !Hear(found->second)) {
    callers_.erase(found);
  }
}

void Listener::AcceptCallers(const os::Fd& socket) {
  while (callers_.size() < kMaxCallers) {
    os::Fd fd = os::Accept(socket);
    if (!fd.valid()) {
      if (errno == EAGAIN) return;
      if (errno == EMFILE)
        metrics::LogWarning(os::ErrnoError("accepting a control link").message());
      break;
    }
    const int number = fd.get();
    Caller& caller = callers_[number] = {std::make_unique<FrameSocket>(loop_, std::move(fd))};
    caller.socket->SetWatcher(this);
  }
  paused_ = true;
  loop_.Unwatch(socket.get());  // Or it would stay ready, and the loop would spin.
}

bool Listener::Hear(Caller& caller) {
  caller.socket->Pump();
  if (!caller.hello.has_value()) {
    const std::optional<std::string> frame = caller.socket->Take(kMaxHelloBytes);
    if (caller.socket->error() == EMSGSIZE) CountStranger();
    if (!frame.has_value()) return caller.socket->open();
    if (frame->empty()) return false;  // A peer has only checked that this port still listens.
    const absl::StatusOr<Hello> hello = CheckHello(*frame, handle_.credentials);
    if (!hello.ok()) {
      CountStranger();
      Refuse(*caller.socket, hello.status());
      return false;
    }
    caller.hello = *hello;
  }
  const auto taker = takers_.find(caller.hello->seat);
  if (taker == takers_.end()) return caller.socket->open();
  taker->second(caller.socket, *caller.hello);
  if (caller.socket != nullptr) {
    Refuse(*caller.socket,
           absl::UnavailableError("it has given this seat to another, or given up on this one"));
  }
  return false;
}

absl::StatusOr<std::optional<Listener::MappedOffer>> Listener::OfferMapped(const ListenHandle& peer,
                                                                           uint32_t seat,
                                                                           size_t bytes) {
  if (!peer.mapped_lanes) return std::nullopt;
  absl::StatusOr<os::Fd> socket = os::ConnectUnix(peer.UnixAddress());
  if (absl::IsResourceExhausted(socket.status())) return socket.status();
  if (!socket.ok()) return std::nullopt;
  WEFT_ASSIGN_OR_RETURN(os::Fd memfd, os::CreateMemfd("weft-rings", bytes));
  const std::string hello = os::Encode(Hello{.credentials = peer.credentials, .seat = seat});
  if (!os::SendPacket(*socket, hello, &memfd).value_or(false)) return std::nullopt;
  return MappedOffer{*std::move(socket), std::move(memfd)};
}

absl::StatusOr<Listener::MappedOffer> Listener::TakeMapped(uint32_t seat) {
  absl::Status trouble;
  while (unix_.valid() && unix_callers_.size() < kMaxCallers) {
    os::Fd socket = os::Accept(unix_);
    if (!socket.valid()) {
      if (errno != EAGAIN) trouble = os::ErrnoError("accepting a mapped lane");
      break;
    }
    unix_callers_.push_back(std::move(socket));
  }
  for (os::Fd& socket : std::exchange(unix_callers_, {})) {
    auto packet = os::ReceivePacket(socket);
    if (absl::IsResourceExhausted(packet.status())) trouble = packet.status();
    if (!packet.ok()) continue;
    if (!packet->has_value()) {
      unix_callers_.push_back(std::move(socket));
    } else if (const auto hello = CheckHello((*packet)->bytes, handle_.credentials); hello.ok()) {
      offers_[hello->seat] = {std::move(socket), std::move((*packet)->fd)};
    }
  }
  if (auto offer = offers_.extract(seat)) return std::move(offer.mapped());
  return trouble.ok() ? absl::UnavailableError("it withdrew its shared memory") : trouble;
}

}  // namespace weft::transport
