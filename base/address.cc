#include "base/address.h"

#include <arpa/inet.h>
#include <netinet/in.h>

#include <cstring>

#include "absl/strings/str_cat.h"
#include "base/process.h"

namespace weft::base {

std::optional<Address> Address::From(const sockaddr* address) {
  Address result;
  if (address == nullptr) return std::nullopt;
  if (address->sa_family == AF_INET) {
    const auto* v4 = reinterpret_cast<const sockaddr_in*>(address);
    std::memcpy(result.ip.data(), &v4->sin_addr, sizeof(v4->sin_addr));
    result.port = ntohs(v4->sin_port);
    return result;
  }
  if (address->sa_family != AF_INET6) return std::nullopt;
  const auto* v6 = reinterpret_cast<const sockaddr_in6*>(address);
  std::memcpy(result.ip.data(), &v6->sin6_addr, sizeof(v6->sin6_addr));
  result.port = ntohs(v6->sin6_port);
  result.version = 6;
  return result;
}

std::optional<Address> Address::Parse(const std::string& ip) {
  Address result;
  if (inet_pton(AF_INET, ip.c_str(), result.ip.data()) == 1) return result;
  result.version = 6;
  if (inet_pton(AF_INET6, ip.c_str(), result.ip.data()) == 1) return result;
  return std::nullopt;
}

socklen_t Address::To(sockaddr_storage& storage) const {
  if (version == 4) {
    sockaddr_in v4{.sin_family = AF_INET, .sin_port = htons(port)};
    std::memcpy(&v4.sin_addr, ip.data(), sizeof(v4.sin_addr));
    std::memcpy(&storage, &v4, sizeof(v4));
    return sizeof(v4);
  }
  sockaddr_in6 v6{.sin6_family = AF_INET6, .sin6_port = htons(port)};
  std::memcpy(&v6.sin6_addr, ip.data(), sizeof(v6.sin6_addr));
  std::memcpy(&storage, &v6, sizeof(v6));
  return sizeof(v6);
}

bool Address::loopback() const {
  return version == 4 ? ip[0] == 127 : std::memcmp(ip.data(), &in6addr_loopback, ip.size()) == 0;
}

bool Address::link_local() const {
  return version == 4 ? ip[0] == 169 && ip[1] == 254 : ip[0] == 0xfe && (ip[1] & 0xc0) == 0x80;
}

std::string Address::ToString() const {
  std::array<char, INET6_ADDRSTRLEN> text{};
  inet_ntop(version == 4 ? AF_INET : AF_INET6, ip.data(), text.data(), text.size());
  if (port == 0) return text.data();
  return version == 4 ? absl::StrCat(text.data(), ":", port)
                      : absl::StrCat("[", text.data(), "]:", port);
}

absl::Status TryPorts(PortRange range, absl::FunctionRef<absl::Status(uint16_t port)> open) {
  if (range.first == 0) return open(0);
  const int count = range.last - range.first + 1;
  const auto start = static_cast<int>(RandomWord() % count);
  for (int i = 0; i < count; ++i) {
    absl::Status status = open(range.first + (start + i) % count);
    if (!absl::IsAlreadyExists(status)) return status;
  }
  return absl::ResourceExhaustedError(absl::StrCat("every port from ", range.first, " to ",
                                                   range.last, " is taken; widen WEFT_PORTS"));
}

}  // namespace weft::base
