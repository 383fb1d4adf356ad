#include "transport/link/listen_handle.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "base/encoding.h"
#include "base/process.h"

namespace weft::transport {

namespace {

// Release 1 reads only `addresses`, and four of those fill a handle. Where there are more, two stay
// there, and the rest are packed: a length, that much of the IP address, and the port.
struct Wire {
  Preamble preamble;
  std::vector<base::Address> addresses;
  Credentials credentials;
  bool mapped_lanes = false;
  std::string packed;

  void Fields(auto& visit) {
    visit(preamble, addresses, credentials, mapped_lanes);
    visit.Appended(packed);
  }
};
constexpr size_t kMostPlain = 4;
constexpr size_t kLeastPlain = 2;

void Pack(const base::Address& address, std::string& packed) {
  const char length = address.version == 4 ? 4 : 16;
  packed += length;
  packed.append(reinterpret_cast<const char*>(address.ip.data()), length);
  packed += base::Encode(address.port);
}

bool Unpack(std::string_view packed, std::vector<base::Address>& addresses) {
  while (!packed.empty()) {
    const auto length = static_cast<uint8_t>(packed[0]);
    if ((length != 4 && length != 16) || packed.size() < length + 3U) return false;
    base::Address& address = addresses.emplace_back();
    address.version = length == 4 ? 4 : 6;
    packed.copy(reinterpret_cast<char*>(address.ip.data()), length, 1);
    address.port = base::Decode<uint16_t>(packed.substr(1 + length)).value_or(0);
    packed.remove_prefix(length + 3);
  }
  return true;
}

}  // namespace

// The plugin needs a byte to spare.
bool ListenHandle::Fit(const std::vector<base::Address>& addresses) {
  return ListenHandle{.addresses = addresses}.Encode().size() < kMaxHandleBytes;
}

std::string ListenHandle::Encode() const {
  Wire wire{preamble, addresses, credentials, mapped_lanes};
  for (size_t plain = std::min(addresses.size(), kMostPlain);; --plain) {
    wire.addresses.resize(plain);
    wire.packed.clear();
    for (size_t i = plain; i < addresses.size(); ++i) Pack(addresses[i], wire.packed);
    std::string bytes = base::Encode(wire);
    if (bytes.size() < kMaxHandleBytes || plain <= kLeastPlain) return bytes;
  }
}

absl::Status Preamble::Check(const base::Versions& own) const {
  if (magic != Preamble().magic)
    return absl::InvalidArgumentError("it does not speak Weft's protocol");
  if (Agree({oldest, newest}, own).has_value()) return absl::OkStatus();
  return absl::UnimplementedError(
      absl::StrCat("wire protocol ", ToString(base::Versions{oldest, newest}), " and ",
                   ToString(own), " do not overlap; run the same Weft release on both ends"));
}

Credentials Credentials::Random() {
  return {base::RandomWord(), {base::RandomWord(), base::RandomWord()}};
}

bool Credentials::Matches(const Credentials& other) const {
  return ((incarnation ^ other.incarnation) | (secret[0] ^ other.secret[0]) |
          (secret[1] ^ other.secret[1])) == 0;
}

absl::StatusOr<ListenHandle> ListenHandle::Parse(std::string_view bytes,
                                                 const base::Versions& own) {
  const auto preamble = base::Decode<Preamble>(bytes);
  if (preamble.has_value() && absl::IsUnimplemented(preamble->Check(own)))
    return preamble->Check(own);
  auto handle = base::Decode<Wire>(bytes);
  if (!handle.has_value() || !handle->preamble.Check(own).ok() || handle->addresses.empty() ||
      !std::ranges::all_of(handle->addresses,
                           [](const base::Address& address) {
                             return address.version == 4 || address.version == 6;
                           }) ||
      !Unpack(handle->packed, handle->addresses)) {
    return absl::DataLossError("its listen handle is not one of Weft's");
  }
  return ListenHandle{handle->preamble, handle->addresses, handle->credentials,
                      handle->mapped_lanes};
}

std::string ListenHandle::UnixAddress() const {
  return absl::StrCat("@weft-", absl::Hex(credentials.incarnation));
}

}  // namespace weft::transport
