#ifndef WEFT_BASE_ADDRESS_H_
#define WEFT_BASE_ADDRESS_H_

#include <sys/socket.h>

#include <array>
#include <cstdint>
#include <optional>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"

namespace weft::base {

// An IP address and a port. Plain bytes, so it can go on the wire as it is.
struct Address {
  std::array<uint8_t, 16> ip{};  // IPv4 takes the first four.
  uint16_t port = 0;
  uint16_t version = 4;

  // Nothing if `address` is null or of another family.
  static std::optional<Address> From(const sockaddr* address);
  static std::optional<Address> Parse(const std::string& ip);
  // Returns the length used.
  socklen_t To(sockaddr_storage& storage) const;

  bool loopback() const;
  bool link_local() const;
  // "10.0.0.1" or "fd00::1"; with a port, "10.0.0.1:80" or "[fd00::1]:80".
  std::string ToString() const;
  bool operator==(const Address&) const = default;
};

// Ports to listen on. The default leaves the choice to the kernel.
struct PortRange {
  uint16_t first = 0;
  uint16_t last = 0;
};

// Calls `open` with ports of the range, from a random one on, while it says kAlreadyExists.
absl::Status TryPorts(PortRange range, absl::FunctionRef<absl::Status(uint16_t port)> open);

}  // namespace weft::base

#endif  // WEFT_BASE_ADDRESS_H_
