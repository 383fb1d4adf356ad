#include "base/units.h"

#include <algorithm>
#include <cmath>
#include <initializer_list>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "absl/time/time.h"

namespace weft::base {
namespace {

bool OnlyHas(std::string_view characters, std::string_view text) {
  return text.find_first_not_of(characters) == std::string_view::npos;
}

// A plain decimal, then perhaps K, M, G or T for a power of `base`, then perhaps one of `units`.
std::optional<double> ParseScaled(std::string_view text, double base,
                                  std::initializer_list<std::string_view> units) {
  for (const std::string_view unit : units) {
    if (absl::ConsumeSuffix(&text, unit)) break;
  }
  if (text.empty()) return std::nullopt;
  const size_t power = std::string_view("KMGT").find(absl::ascii_toupper(text.back())) + 1;
  if (power > 0) text.remove_suffix(1);
  double number = 0;
  if (!OnlyHas("0123456789.", text) || !absl::SimpleAtod(text, &number)) return std::nullopt;
  return number * std::pow(base, power);
}

}  // namespace

absl::StatusOr<Nanos> ParseDuration(std::string_view text) {
  absl::Duration duration;
  if (!absl::ParseDuration(text, &duration) || duration < absl::Nanoseconds(1) ||
      duration > absl::Hours(365 * 24)) {
    return absl::InvalidArgumentError(
        "expected a time with a unit, such as 500ms, 30s, 5m or 1h, above zero and up to a year");
  }
  return absl::ToInt64Nanoseconds(duration);
}

absl::StatusOr<uint32_t> ParseMbps(std::string_view text) {
  const double bits = ParseScaled(text, 1000, {"bit/s", "bit", "bps"}).value_or(0);
  if (bits < 1e6 || bits > 1e15) {
    return absl::InvalidArgumentError(
        "expected bits per second, such as 500M or 25G, from 1M to 1000T");
  }
  return static_cast<uint32_t>(std::lround(bits / 1e6));
}

absl::StatusOr<uint64_t> ParseBytes(std::string_view text) {
  const std::optional<double> bytes = ParseScaled(text, 1024, {"iB", "B", "i"});
  if (!bytes || *bytes >= 0x1p53 || *bytes != std::floor(*bytes)) {
    return absl::InvalidArgumentError(
        "expected a whole number of bytes, such as 4096, 64K, 16M or 1G, below 8192T");
  }
  return static_cast<uint64_t>(*bytes);
}

absl::StatusOr<base::PortRange> ParsePorts(std::string_view text) {
  const size_t dash = text.find('-');
  int first = 0;
  int last = 0;
  if (dash == std::string_view::npos || !absl::SimpleAtoi(text.substr(0, dash), &first) ||
      !absl::SimpleAtoi(text.substr(dash + 1), &last) || first < 1 || last < first ||
      last > UINT16_MAX) {
    return absl::InvalidArgumentError("expected FIRST-LAST, from 1 to 65535");
  }
  return base::PortRange{static_cast<uint16_t>(first), static_cast<uint16_t>(last)};
}

absl::Status CheckHostPort(std::string_view text) {
  const size_t colon = std::min(text.rfind(':'), text.size());
  std::string_view host = text.substr(0, colon);
  const std::string_view digits = text.substr(std::min(colon + 1, text.size()));
  const bool bracketed = host.starts_with('[') && host.ends_with(']');
  if (bracketed) host = host.substr(1, host.size() - 2);
  const auto allowed = [&](char c) {
    return absl::ascii_isalnum(c) || OnlyHas(bracketed ? ":.%-_" : ".-_", {&c, 1});
  };
  int port = 0;
  if (host.empty() || !std::ranges::all_of(host, allowed) || !OnlyHas("0123456789", digits) ||
      !absl::SimpleAtoi(digits, &port) || port < 1 || port > 65535) {
    return absl::InvalidArgumentError("expected HOST:PORT, or [ADDRESS]:PORT for IPv6");
  }
  return absl::OkStatus();
}

}  // namespace weft::base
