#include "transport/link/listen_handle.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "base/encoding.h"
#include "base/process.h"

namespace weft::transport {

// The plugin needs a byte to spare.
static_assert(sizeof(Preamble) + sizeof(uint32_t) +
                  ListenHandle::kMaxAddresses * sizeof(base::Address) + sizeof(Credentials) + 1 <
              kMaxHandleBytes);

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
  const auto handle = base::Decode<ListenHandle>(bytes);
  if (!handle.has_value() || !handle->preamble.Check(own).ok() || handle->addresses.empty() ||
      !std::ranges::all_of(handle->addresses, [](const base::Address& address) {
        return address.version == 4 || address.version == 6;
      })) {
    return absl::DataLossError("its listen handle is not one of Weft's");
  }
  return *handle;
}

std::string ListenHandle::UnixAddress() const {
  return absl::StrCat("@weft-", absl::Hex(credentials.incarnation));
}

}  // namespace weft::transport
