#ifndef WEFT_BASE_BYTES_H_
#define WEFT_BASE_BYTES_H_

#include <cstddef>
#include <cstring>
#include <span>

namespace weft::base {

// GCC 12 compiles std::ranges::copy of these to a loop over single bytes, and memcpy must not be
// given an empty span's null pointer.
inline void CopyBytes(std::byte* to, std::span<const std::byte> from) {
  if (!from.empty()) std::memcpy(to, from.data(), from.size());
}

}  // namespace weft::base

#endif  // WEFT_BASE_BYTES_H_
