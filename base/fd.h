#ifndef WEFT_BASE_FD_H_
#define WEFT_BASE_FD_H_

#include <cstdint>
#include <utility>

namespace weft::base {

// Owns a file descriptor. A forked child does not keep the file open: otherwise a data loader's
// workers would hold a dead rank's sockets and hide its death. Create descriptors with CLOEXEC.
class Fd {
 public:
  Fd() = default;
  // Takes `fd`, which may be the -1 of a failed call. Leaves errno as it is.
  explicit Fd(int fd);
  Fd(Fd&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Fd& operator=(Fd&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Fd() { Close(); }

  int get() const { return fd_; }
  bool valid() const { return fd_ >= 0; }
  void Close();

 private:
  int fd_ = -1;
};

// Differs in a forked child from what it was in the parent. An object that owns threads compares
// it, and touches nothing in a child. Costs one load.
uint32_t ForkGeneration();
// Forks are counted from the first Fd on, or from this call.
void CountForks();

}  // namespace weft::base

#endif  // WEFT_BASE_FD_H_
