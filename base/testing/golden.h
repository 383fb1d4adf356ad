// For golden tests, which pin what two releases must compute or encode alike. If one fails, the
// change needs a new version or feature bit: the expected value is never what is out of date.
#ifndef WEFT_BASE_TESTING_GOLDEN_H_
#define WEFT_BASE_TESTING_GOLDEN_H_

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/strings/escaping.h"

namespace weft::golden {

inline std::string Hex(std::string_view bytes) { return absl::BytesToHexString(bytes); }

inline std::string Bytes(std::string_view hex) {
  std::string bytes;
  return absl::HexStringToBytes(hex, &bytes) ? bytes : "";
}

// Stands for a series of numbers that is too long to list.
class Checksum {
 public:
  void Add(auto... numbers) {
    ((value_ = (value_ ^ value_ >> 29 ^ static_cast<uint64_t>(numbers)) * 0x100000001b3), ...);
  }
  uint64_t value() const { return value_; }

 private:
  uint64_t value_ = 1;
};

}  // namespace weft::golden

#endif  // WEFT_BASE_TESTING_GOLDEN_H_
