// Parsers for the values in settings and flags. An error's message starts with "expected" and says
// what is allowed; the caller puts the name and the text in front.
#ifndef WEFT_BASE_UNITS_H_
#define WEFT_BASE_UNITS_H_

#include <cstdint>
#include <string_view>

#include "absl/status/statusor.h"
#include "base/address.h"
#include "base/clock.h"

namespace weft::base {

// "500ms", "30s", "1.5m", "1h30m": above zero and at most a year.
absl::StatusOr<Nanos> ParseDuration(std::string_view text);

// Bits per second with a decimal prefix, "500M", "2.5G" or "25Gbit", as Mbit/s: at least 1.
absl::StatusOr<uint32_t> ParseMbps(std::string_view text);

// "4096", "64K", "1.5GiB". Prefixes are binary however they are spelt, as in nccl-tests.
absl::StatusOr<uint64_t> ParseBytes(std::string_view text);

// "20000-20999".
absl::StatusOr<base::PortRange> ParsePorts(std::string_view text);

// Accepts "HOST:PORT" and "[IPV6]:PORT" as an address to dial. Resolves nothing.
absl::Status CheckHostPort(std::string_view text);

}  // namespace weft::base

#endif  // WEFT_BASE_UNITS_H_
