#include "base/unix_socket.h"

#include <sys/socket.h>
#include <sys/un.h>

#include <array>
#include <cerrno>
#include <cstddef>
#include <cstring>
#include <memory>

#include "absl/strings/str_cat.h"
#include "base/status.h"

namespace weft::base {
namespace {

struct alignas(cmsghdr) OneDescriptor {
  std::array<char, CMSG_SPACE(sizeof(int))> space{};
};

// Opens a socket and applies bind or connect to it.
absl::StatusOr<Fd> Open(std::string_view address, int (*attach)(int, const sockaddr*, socklen_t)) {
  sockaddr_un name{.sun_family = AF_UNIX};
  if (address.empty() || address.size() >= sizeof(name.sun_path)) {
    return absl::InvalidArgumentError(absl::StrCat(
        "the socket path '", address, "' must have 1 to ", sizeof(name.sun_path) - 1, " bytes"));
  }
  address.copy(name.sun_path, address.size());
  if (address[0] == '@') name.sun_path[0] = '\0';
  Fd fd(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (fd.valid() && attach(fd.get(), reinterpret_cast<const sockaddr*>(&name),
                           offsetof(sockaddr_un, sun_path) + address.size()) == 0) {
    return fd;
  }
  const bool absent = errno == ECONNREFUSED || errno == ENOENT;
  const absl::Status error = ErrnoError(absl::StrCat("opening the socket ", address));
  return absent ? absl::NotFoundError(error.message()) : error;
}

}  // namespace

absl::StatusOr<Fd> ListenUnix(std::string_view address) {
  WEFT_ASSIGN_OR_RETURN(Fd fd, Open(address, bind));
  if (listen(fd.get(), 4096) != 0) return ErrnoError(absl::StrCat("listening on ", address));
  return fd;
}

absl::StatusOr<Fd> ConnectUnix(std::string_view address) { return Open(address, connect); }

absl::StatusOr<bool> SendPacket(const Fd& socket, std::string_view bytes, const Fd* fd) {
  iovec data{const_cast<char*>(bytes.data()), bytes.size()};
  msghdr message{.msg_iov = &data, .msg_iovlen = 1};
  OneDescriptor control;
  if (fd != nullptr) {
    message.msg_control = &control;
    message.msg_controllen = sizeof(control);
    cmsghdr* header = CMSG_FIRSTHDR(&message);
    header->cmsg_len = CMSG_LEN(sizeof(int));
    header->cmsg_level = SOL_SOCKET;
    header->cmsg_type = SCM_RIGHTS;
    const int number = fd->get();
    std::memcpy(CMSG_DATA(header), &number, sizeof(number));
  }
  if (sendmsg(socket.get(), &message, MSG_NOSIGNAL) >= 0) return true;
  if (errno == EAGAIN || errno == ETOOMANYREFS) return false;
  if (errno == EPIPE || errno == ECONNRESET) return absl::UnavailableError("the socket was closed");
  return ErrnoError("sending on a Unix socket");
}

absl::StatusOr<std::optional<Packet>> ReceivePacket(const Fd& socket) {
  const auto buffer = std::make_unique_for_overwrite<std::array<char, kMaxPacketBytes>>();
  iovec data{buffer->data(), buffer->size()};
  OneDescriptor control;
  // CMSG_LEN leaves out the padding, where a second descriptor would fit.
  msghdr message{.msg_iov = &data,
                 .msg_iovlen = 1,
                 .msg_control = &control,
                 .msg_controllen = CMSG_LEN(sizeof(int))};
  const ssize_t size = recvmsg(socket.get(), &message, MSG_CMSG_CLOEXEC);
  if (size < 0 && errno == EAGAIN) return std::nullopt;
  if (size < 0 && errno != ECONNRESET) return ErrnoError("receiving on a Unix socket");
  Packet packet;
  if (const cmsghdr* header = size < 0 ? nullptr : CMSG_FIRSTHDR(&message);
      header != nullptr && header->cmsg_type == SCM_RIGHTS &&
      header->cmsg_len == CMSG_LEN(sizeof(int))) {
    int number = -1;
    std::memcpy(&number, CMSG_DATA(header), sizeof(number));
    packet.fd = Fd(number);
  }
  if (size <= 0) return absl::UnavailableError("the socket was closed");
  if ((message.msg_flags & MSG_TRUNC) != 0) {
    return absl::InvalidArgumentError(absl::StrCat("a packet exceeds ", kMaxPacketBytes, " bytes"));
  }
  if ((message.msg_flags & MSG_CTRUNC) != 0) {
    return absl::ResourceExhaustedError("could not take a peer's descriptor; raise `ulimit -n`");
  }
  packet.bytes.assign(buffer->data(), size);
  return packet;
}

Fd Accept(const Fd& listener) {
  return Fd(accept4(listener.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
}

}  // namespace weft::base
