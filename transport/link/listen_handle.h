#ifndef WEFT_TRANSPORT_LINK_LISTEN_HANDLE_H_
#define WEFT_TRANSPORT_LINK_LISTEN_HANDLE_H_

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "transport/contact.h"
#include "transport/os/address.h"

namespace weft::transport {

// Starts every handle and hello, in every version.
struct Preamble {
  std::array<char, 4> magic = {'W', 'E', 'F', 'T'};
  uint16_t oldest = kOldestWireVersion;
  uint16_t newest = kWireVersion;

  // kInvalidArgument if this is not Weft at all; kUnimplemented, naming both ranges, if the two
  // have no version in common.
  absl::Status Check() const;
};

// Only those who were given a port's handle know this.
struct Credentials {
  uint64_t incarnation = 0;  // Tells this port from an earlier one at the same address.
  std::array<uint64_t, 2> secret{};

  static Credentials Random();
  // In constant time.
  bool Matches(const Credentials& other) const;
};

// All that is needed to open a control link to a port.
struct ListenHandle {
  static constexpr size_t kMaxAddresses = 4;

  Preamble preamble;
  std::vector<os::Address> addresses;  // On different devices. Not empty.
  Credentials credentials;
  bool mapped_lanes = false;

  void Fields(auto& visit) { visit(preamble, addresses, credentials, mapped_lanes); }

  // Ignores padding after the handle.
  static absl::StatusOr<ListenHandle> Parse(std::string_view bytes);
  // The abstract Unix socket at which the port takes mapped lanes.
  std::string UnixAddress() const;
};

}  // namespace weft::transport

#endif  // WEFT_TRANSPORT_LINK_LISTEN_HANDLE_H_
