// How ends of different releases agree. A *version* fixes all that both must compute alike, and
// golden tests pin it. A *feature* is something that one end may send only if the other knows it.
#ifndef WEFT_BASE_VERSIONS_H_
#define WEFT_BASE_VERSIONS_H_

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>

#include "absl/strings/str_cat.h"

namespace weft::base {

// What two ends go by once they have met.
struct Protocol {
  uint16_t version = 0;
  uint64_t features = 0;

  bool operator==(const Protocol&) const = default;
};

// What one end can speak. The defaults are release 1's, which sent none of these fields.
struct Versions {
  uint16_t oldest = 1;
  uint16_t newest = 1;
  uint64_t features = 0;  // A bit for each optional thing that it understands.

  // For formats with wider fields. A version too large to hold matches none that exists.
  static constexpr Versions Between(uint64_t oldest, uint64_t newest) {
    return {static_cast<uint16_t>(std::min<uint64_t>(oldest, UINT16_MAX)),
            static_cast<uint16_t>(std::min<uint64_t>(newest, UINT16_MAX))};
  }

  void Fields(auto& visit) { visit(oldest, newest, features); }
  bool operator==(const Versions&) const = default;
};

// What both can speak, which may be nothing.
constexpr Versions Common(const Versions& a, const Versions& b) {
  return {std::max(a.oldest, b.oldest), std::min(a.newest, b.newest), a.features & b.features};
}

// The highest version that both have, with the features that both have.
constexpr std::optional<Protocol> Agree(const Versions& a, const Versions& b) {
  const Versions common = Common(a, b);
  if (common.oldest > common.newest) return std::nullopt;
  return Protocol{common.newest, common.features};
}

// "version 1", or "versions 1 to 3".
inline std::string ToString(const Versions& versions) {
  return versions.oldest == versions.newest
             ? absl::StrCat("version ", versions.newest)
             : absl::StrCat("versions ", versions.oldest, " to ", versions.newest);
}

}  // namespace weft::base

#endif  // WEFT_BASE_VERSIONS_H_
