#ifndef WEFT_BASE_MEMORY_H_
#define WEFT_BASE_MEMORY_H_

#include <cstddef>
#include <span>
#include <utility>

#include "absl/status/statusor.h"
#include "base/fd.h"

namespace weft::base {

// A zeroed memfd whose size is sealed, so that no process that maps it can be sent SIGBUS by
// another. `name` shows in /proc/PID/maps.
absl::StatusOr<Fd> CreateMemfd(const char* name, size_t bytes);

// Owns whole pages of address space. They take memory when first touched.
class Mapping {
 public:
  enum class Access : bool { kRead, kReadWrite };

  // Zeroed and private.
  static absl::StatusOr<Mapping> Anonymous(size_t bytes);
  // The same, for memory that is all in constant use: it gets huge pages where it is large enough.
  static absl::StatusOr<Mapping> Hot(size_t bytes);
  // All of a memfd. Refuses a file that could shrink.
  static absl::StatusOr<Mapping> Shared(const Fd& memfd, Access access = Access::kReadWrite);

  Mapping() = default;
  Mapping(Mapping&& other) noexcept
      : data_(std::exchange(other.data_, nullptr)), size_(std::exchange(other.size_, 0)) {}
  Mapping& operator=(Mapping&& other) noexcept {
    std::swap(data_, other.data_);
    std::swap(size_, other.size_);
    return *this;
  }
  ~Mapping();

  std::byte* data() const { return data_; }
  size_t size() const { return size_; }
  std::span<std::byte> bytes() const { return {data_, size_}; }

 private:
  static absl::StatusOr<Mapping> Map(size_t bytes, int protection, int flags, int fd);

  std::byte* data_ = nullptr;
  size_t size_ = 0;
};

}  // namespace weft::base

#endif  // WEFT_BASE_MEMORY_H_
