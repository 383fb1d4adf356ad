#include "base/memory.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "absl/strings/str_cat.h"
#include "base/status.h"

namespace weft::base {

absl::StatusOr<Fd> CreateMemfd(const char* name, size_t bytes) {
  // Past this limit the kernel would send SIGXFSZ, which ends the process.
  if (rlimit limit{}; getrlimit(RLIMIT_FSIZE, &limit) == 0 && bytes > limit.rlim_cur) {
    return absl::ResourceExhaustedError(
        absl::StrCat("shared memory of ", bytes,
                     " bytes counts as a file, and is too large; raise `ulimit -f`"));
  }
  Fd fd(memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING));
  if (!fd.valid() || ftruncate(fd.get(), static_cast<off_t>(bytes)) != 0 ||
      fcntl(fd.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0) {
    return ErrnoError(absl::StrCat("creating ", bytes, " bytes of shared memory"));
  }
  return fd;
}

absl::StatusOr<Mapping> Mapping::Anonymous(size_t bytes) {
  return Map(bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1);
}

absl::StatusOr<Mapping> Mapping::Hot(size_t bytes) {
  absl::StatusOr<Mapping> mapping = Anonymous(bytes);
  if (mapping.ok()) madvise(mapping->data(), bytes, MADV_HUGEPAGE);
  return mapping;
}

absl::StatusOr<Mapping> Mapping::Shared(const Fd& memfd, Access access) {
  const int seals = fcntl(memfd.get(), F_GET_SEALS);
  if (seals < 0 || (seals & F_SEAL_SHRINK) == 0) {
    return absl::InvalidArgumentError("shared memory must be a memfd sealed against shrinking");
  }
  struct stat info{};
  if (fstat(memfd.get(), &info) != 0) return ErrnoError("measuring shared memory");
  return Map(info.st_size, access == Access::kRead ? PROT_READ : PROT_READ | PROT_WRITE, MAP_SHARED,
             memfd.get());
}

absl::StatusOr<Mapping> Mapping::Map(size_t bytes, int protection, int flags, int fd) {
  void* data = mmap(nullptr, bytes, protection, flags, fd, 0);
  if (data == MAP_FAILED) return ErrnoError(absl::StrCat("mapping ", bytes, " bytes"));
  Mapping mapping;
  mapping.data_ = static_cast<std::byte*>(data);
  mapping.size_ = bytes;
  return mapping;
}

Mapping::~Mapping() {
  if (data_ != nullptr) munmap(data_, size_);
}

}  // namespace weft::base
