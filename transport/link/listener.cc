#include "transport/link/listener.h"

#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/encoding.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/status.h"
#include "base/unix_socket.h"
#include "transport/link/strangers.h"

namespace weft::transport {
namespace {

constexpr size_t kMaxHelloBytes = 512;
constexpr size_t kMaxCallers = 4096;
constexpr int kHelloTicks = Ticks(10 * kSecond);

void Refuse(FrameSocket& socket, const absl::Status& reason) {
  base::LogDebug("refused a caller: " + std::string(reason.message()));
  socket.Send(
      base::Encode(Frame(Refusal{absl::IsUnimplemented(reason), std::string(reason.message())})));
}

absl::StatusOr<Hello> CheckHello(std::string_view frame, const ListenHandle& own) {
  WEFT_RETURN_IF_ERROR(base::Decode<Preamble>(frame)
                           .value_or(Preamble{.magic = {}})
                           .Check({own.preamble.oldest, own.preamble.newest}));
  const std::optional<Hello> hello = base::Decode<Hello>(frame);
  if (!hello.has_value() || !hello->credentials.Matches(own.credentials)) {
    return absl::UnavailableError("another process or group now listens at its address");
  }
  return *hello;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Listener>> Listener::Open(
    Loop& loop, const std::vector<base::Address>& addresses, base::PortRange ports,
    bool mapped_lanes, const base::Versions& versions) {
  std::unique_ptr<Listener> listener(new Listener(loop));
  listener->handle_ = {.preamble = {.oldest = versions.oldest, .newest = versions.newest},
                       .credentials = Credentials::Random(),
                       .mapped_lanes = mapped_lanes};
  absl::Status first_failure;
  for (base::Address address : addresses) {
    absl::Status status = base::TryPorts(ports, [&](uint16_t port) {
      address.port = port;
      return listener->Listen(address);
    });
    // An address may have gone since it was found, or still be tentative.
    if (absl::IsResourceExhausted(status)) return status;
    first_failure.Update(status);
  }
  if (listener->tcp_.empty()) WEFT_RETURN_IF_ERROR(first_failure);
  if (mapped_lanes) {
    WEFT_ASSIGN_OR_RETURN(listener->unix_, base::ListenUnix(listener->handle_.UnixAddress()));
  }
  return listener;
}

absl::Status Listener::Listen(base::Address address) {
  sockaddr_storage storage{};
  auto* name = reinterpret_cast<sockaddr*>(&storage);
  socklen_t length = address.To(storage);
  base::Fd fd(socket(storage.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  // Or closed links would keep a narrow range taken for a minute.
  const int reuse = address.port != 0 ? 1 : 0;
  if (!fd.valid() || setsockopt(fd.get(), SOL_SOCKET, SO_REUSEADDR, &reuse, sizeof(reuse)) != 0 ||
      bind(fd.get(), name, length) != 0 || listen(fd.get(), kMaxCallers) != 0 ||
      getsockname(fd.get(), name, &length) != 0) {
    if (errno == EADDRINUSE)
      return absl::AlreadyExistsError("no port is free at " + address.ToString());
    return base::ErrnoError("listening on " + address.ToString());
  }
  handle_.addresses.push_back(base::Address::From(name).value_or(address));
  return loop_.Watch(tcp_.emplace_back(std::move(fd)).get(), this);
}

Listener::~Listener() {
  for (const base::Fd& socket : tcp_) loop_.Unwatch(socket.get());
}

void Listener::Expect(uint32_t peer_index, Taker taker) {
  if (!taker) {
    takers_.erase(peer_index);
    return;
  }
  takers_[peer_index] = std::move(taker);
  for (auto it = callers_.begin(); it != callers_.end();) {
    const bool waits = it->second.hello.has_value() && it->second.hello->peer_index == peer_index;
    it = waits && !Hear(it->second) ? callers_.erase(it) : std::next(it);
  }
}

void Listener::Tick() {
  for (auto it = callers_.begin(); it != callers_.end();) {
    const bool mute = !it->second.hello.has_value() && ++it->second.ticks > kHelloTicks;
    if (mute) CountStranger();
    it = mute ? callers_.erase(it) : std::next(it);
  }
  short_ticks_ = shortage_.ok() ? 0 : short_ticks_ + 1;
  if (!std::exchange(paused_, false)) return;
  for (const base::Fd& socket : tcp_) loop_.Watch(socket.get(), this).IgnoreError();
}

absl::Status Listener::Starved() const {
  return short_ticks_ > kHelloTicks + Ticks(kSecond) ? shortage_ : absl::OkStatus();
}

void Listener::OnReady(int fd) {
  if (const auto socket = std::ranges::find(tcp_, fd, &base::Fd::get); socket != tcp_.end())
    return AcceptCallers(*socket);
  if (const auto found = callers_.find(fd); found != callers_.end() && !Hear(found->second)) {
    callers_.erase(found);
  }
}

void Listener::AcceptCallers(const base::Fd& socket) {
  while (callers_.size() < kMaxCallers) {
    base::Fd fd = base::Accept(socket);
    if (!fd.valid() && (errno == EMFILE || errno == ENFILE)) {
      if (std::exchange(shortage_, base::ErrnoError("accepting a control link")).ok())
        base::LogWarning(shortage_.message());
      break;
    }
    shortage_ = absl::OkStatus();
    if (!fd.valid() && errno == EAGAIN) return;
    if (!fd.valid()) break;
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
    if (frame->empty()) return false;  // A scout, or a check that this port still listens.
    const absl::StatusOr<Hello> hello = CheckHello(*frame, handle_);
    if (!hello.ok()) {
      CountStranger();
      Refuse(*caller.socket, hello.status());
      return false;
    }
    caller.hello = *hello;
  }
  const auto taker = takers_.find(caller.hello->peer_index);
  if (taker == takers_.end()) return caller.socket->open();
  taker->second(caller.socket, *caller.hello);
  if (caller.socket != nullptr) {
    Refuse(*caller.socket, absl::UnavailableError(
                               "it has given this peer index to another, or given up on this one"));
  }
  return false;
}

absl::StatusOr<std::optional<Listener::MappedOffer>> Listener::OfferMapped(const ListenHandle& peer,
                                                                           uint32_t peer_index,
                                                                           size_t bytes) const {
  if (!peer.mapped_lanes) return std::nullopt;
  absl::StatusOr<base::Fd> socket = base::ConnectUnix(peer.UnixAddress());
  if (absl::IsResourceExhausted(socket.status())) return socket.status();
  if (!socket.ok()) return std::nullopt;
  absl::StatusOr<base::Fd> made = base::CreateMemfd("weft-rings", bytes);
  if (!made.ok()) {
    base::LogWarningOnce(
        absl::StrCat("ranks on this host go through the network: ", made.status().message()));
    return std::nullopt;
  }
  base::Fd memfd = *std::move(made);
  const std::string hello = base::Encode(Hello{
      .preamble = handle_.preamble, .credentials = peer.credentials, .peer_index = peer_index});
  if (!base::SendPacket(*socket, hello, &memfd).value_or(false)) return std::nullopt;
  return MappedOffer{*std::move(socket), std::move(memfd)};
}

absl::StatusOr<Listener::MappedOffer> Listener::TakeMapped(uint32_t peer_index) {
  absl::Status trouble;
  while (unix_.valid() && unix_callers_.size() < kMaxCallers) {
    base::Fd socket = base::Accept(unix_);
    if (!socket.valid()) {
      if (errno != EAGAIN) trouble = base::ErrnoError("accepting a mapped lane");
      break;
    }
    unix_callers_.push_back(std::move(socket));
  }
  for (base::Fd& socket : std::exchange(unix_callers_, {})) {
    auto packet = base::ReceivePacket(socket);
    if (absl::IsResourceExhausted(packet.status())) trouble = packet.status();
    if (!packet.ok()) continue;
    if (!packet->has_value()) {
      unix_callers_.push_back(std::move(socket));
    } else if (const auto hello = CheckHello((*packet)->bytes, handle_); hello.ok()) {
      offers_[hello->peer_index] = {std::move(socket), std::move((*packet)->fd)};
    }
  }
  if (auto offer = offers_.extract(peer_index)) return std::move(offer.mapped());
  return trouble.ok() ? absl::UnavailableError("it withdrew its shared memory") : trouble;
}

}  // namespace weft::transport
