#ifndef WEFT_BASE_BYTES_H_
#define WEFT_BASE_BYTES_H_

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <span>

namespace weft::base {

// GCC 12 compiles std::ranges::copy of these to a loop over single bytes, and memcpy must not be
// given an empty span's null pointer.
inline void CopyBytes(std::byte* to, std::span<const std::byte> from) {
  if (!from.empty()) std::memcpy(to, from.data(), from.size());
}

// How far into `buffer` these bytes start, if all of them lie in it. With no bytes, `data` itself
// must. It may point anywhere, or be null.
inline std::optional<size_t> OffsetIn(std::span<const std::byte> buffer, const void* data,
                                      size_t bytes) {
  const size_t offset =
      reinterpret_cast<uintptr_t>(data) - reinterpret_cast<uintptr_t>(buffer.data());
  if (offset >= buffer.size() || bytes > buffer.size() - offset) return std::nullopt;
  return offset;
}

inline bool PointsInto(std::span<const std::byte> buffer, const void* pointer) {
  return OffsetIn(buffer, pointer, 0).has_value();
}

}  // namespace weft::base

#endif  // WEFT_BASE_BYTES_H_
