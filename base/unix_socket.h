// Non-blocking Unix packet sockets that can carry a descriptor. An address is a file path, or a
// name in the network namespace's abstract space if it starts with '@'.
#ifndef WEFT_BASE_UNIX_SOCKET_H_
#define WEFT_BASE_UNIX_SOCKET_H_

#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "base/fd.h"

namespace weft::base {

inline constexpr size_t kMaxPacketBytes = 65536;

struct Packet {
  std::string bytes;
  Fd fd;
};

absl::StatusOr<Fd> ListenUnix(std::string_view address);
// kNotFound if nobody listens there.
absl::StatusOr<Fd> ConnectUnix(std::string_view address);

// Returns false if the socket is full. `bytes` must not be empty.
absl::StatusOr<bool> SendPacket(const Fd& socket, std::string_view bytes, const Fd* fd = nullptr);
// Returns nothing if no packet waits, and kUnavailable once the other end has closed.
absl::StatusOr<std::optional<Packet>> ReceivePacket(const Fd& socket);

// The next connection on any listening socket, non-blocking too; not valid if none waits.
Fd Accept(const Fd& listener);

}  // namespace weft::base

#endif  // WEFT_BASE_UNIX_SOCKET_H_
