#ifndef WEFT_TRANSPORT_LINK_LISTEN_HANDLE_H_
#define WEFT_TRANSPORT_LINK_LISTEN_HANDLE_H_

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "base/address.h"
#include "transport/contact.h"

namespace weft::transport {

// Starts every handle and hello, in every version.
struct Preamble {
  std::array<char, 4> magic = {'W', 'E', 'F', 'T'};
  uint16_t oldest = kWireVersions.oldest;
  uint16_t newest = kWireVersions.newest;

  // kInvalidArgument if this is not Weft at all; kUnimplemented, naming both ranges, if it has no
  // version in common with `own`.
  absl::Status Check(const base::Versions& own) const;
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
  Preamble preamble;
  std::vector<base::Address> addresses;  // Best first. Not empty.
  Credentials credentials;
  bool mapped_lanes = false;

  // Whether a handle of these is short enough.
  static bool Fit(const std::vector<base::Address>& addresses);
  std::string Encode() const;
  // Ignores padding after the handle.
  static absl::StatusOr<ListenHandle> Parse(std::string_view bytes,
                                            const base::Versions& own = kWireVersions);
  // The abstract Unix socket at which the port takes mapped lanes.
  std::string UnixAddress() const;
};

}  // namespace weft::transport

#endif  // WEFT_TRANSPORT_LINK_LISTEN_HANDLE_H_
