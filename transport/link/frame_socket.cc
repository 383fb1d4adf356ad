#include "transport/link/frame_socket.h"

#include <linux/sockios.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <cstdint>
#include <utility>

#include "base/encoding.h"
#include "base/status.h"

namespace weft::transport {

absl::StatusOr<std::unique_ptr<FrameSocket>> FrameSocket::Dial(Loop& loop,
                                                               const base::Address& address) {
  // Small enough for any path in both directions, so that a wrong MTU cannot hide what ranks say of
  // it.
  return Connect(loop, address, /*segment=*/1200);
}

absl::StatusOr<std::unique_ptr<FrameSocket>> FrameSocket::Scout(Loop& loop,
                                                                const base::Address& address) {
  WEFT_ASSIGN_OR_RETURN(auto scout, Connect(loop, address, /*segment=*/0));
  // Closing it in order would wait behind what was lost.
  const linger reset{.l_onoff = 1, .l_linger = 0};
  setsockopt(scout->fd(), SOL_SOCKET, SO_LINGER, &reset, sizeof(reset));
  scout->unsent_.assign(12 << 10, '\0');
  scout->Write();
  return scout;
}

absl::StatusOr<std::unique_ptr<FrameSocket>> FrameSocket::Connect(Loop& loop,
                                                                  const base::Address& address,
                                                                  int segment) {
  sockaddr_storage storage{};
  const socklen_t length = address.To(storage);
  base::Fd fd(socket(storage.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (!fd.valid()) return base::ErrnoError("opening a control link");
  setsockopt(fd.get(), IPPROTO_TCP, TCP_MAXSEG, &segment, sizeof(segment));
  const bool failed =
      connect(fd.get(), reinterpret_cast<sockaddr*>(&storage), length) != 0 && errno != EINPROGRESS;
  const int error = failed ? errno : 0;
  auto result = std::make_unique<FrameSocket>(loop, std::move(fd));
  result->error_ = error;
  return result;
}

FrameSocket::FrameSocket(Loop& loop, base::Fd fd) : loop_(loop), fd_(std::move(fd)) {
  const int on = 1;
  setsockopt(fd_.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
}

base::Address FrameSocket::local() const {
  sockaddr_storage storage{};
  socklen_t length = sizeof(storage);
  getsockname(fd_.get(), reinterpret_cast<sockaddr*>(&storage), &length);
  return base::Address::From(reinterpret_cast<sockaddr*>(&storage)).value_or(base::Address());
}

bool FrameSocket::Acknowledged() const {
  int unacknowledged = 1;
  ioctl(fd_.get(), SIOCOUTQ, &unacknowledged);
  return established_ && unsent_.empty() && unacknowledged == 0;
}

void FrameSocket::SetWatcher(Loop::Watcher* watcher) {
  watcher_ = watcher;
  Rewatch();
}

void FrameSocket::Rewatch() {
  watching_output_ = !unsent_.empty();
  if (watcher_ != nullptr && !loop_.Watch(fd_.get(), watcher_, watching_output_).ok())
    error_ = ENOMEM;
}

void FrameSocket::Send(std::string_view frame) {
  unsent_ += base::Encode(std::string(frame));
  Write();
}

void FrameSocket::Write() {
  if (!unsent_.empty() && open() && write_error_ == 0) {
    const ssize_t sent = send(fd_.get(), unsent_.data(), unsent_.size(), MSG_NOSIGNAL);
    if (sent >= 0) {
      unsent_.erase(0, sent);
      established_ = true;
    } else if (errno != EAGAIN) {
      write_error_ = errno;  // The kernel reports the cause only once.
    }
  }
  if (watching_output_ == unsent_.empty()) Rewatch();
}

void FrameSocket::Pump() {
  Write();
  std::array<char, 16384> buffer;
  // Bounded, so that a flood cannot hold the loop. The socket stays readable if more is left.
  for (int reads = 0; reads < 16 && open(); ++reads) {
    const ssize_t size = recv(fd_.get(), buffer.data(), buffer.size(), 0);
    if (size > 0) {
      received_.append(buffer.data(), size);
    } else if (size < 0 && errno == EAGAIN) {
      break;
    } else {
      const int read_error = size == 0 ? ECONNRESET : errno;
      error_ = write_error_ != 0 ? write_error_ : read_error;
      hung_up_ = error_ == EPIPE || (size == 0 && write_error_ == 0);
    }
  }
}

std::optional<std::string> FrameSocket::Take(size_t max_bytes) {
  if (base::Decode<uint32_t>(received_).value_or(0) > max_bytes) {
    error_ = EMSGSIZE;
    return std::nullopt;
  }
  std::optional<std::string> frame = base::Decode<std::string>(received_);
  if (frame.has_value()) received_.erase(0, sizeof(uint32_t) + frame->size());
  return frame;
}

}  // namespace weft::transport
