#include "base/fd.h"

#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <mutex>
#include <vector>

namespace weft::base {
namespace {

std::atomic<uint32_t> fork_generation{0};

// The descriptors that an Fd owns. The lock is held across fork, so the child sees a whole set.
struct Registry {
  std::mutex mutex;
  std::vector<bool> owned;
};

Registry& GetRegistry();

// The numbers stay taken, so that an Fd destroyed in the child cannot close a stranger's file.
void DisownInChild() {
  Registry& registry = GetRegistry();
  fork_generation.fetch_add(1, std::memory_order_relaxed);
  const int placeholder = open("/", O_PATH | O_CLOEXEC);
  for (int fd = 0; fd < std::ssize(registry.owned); ++fd) {
    if (registry.owned[fd] && dup3(placeholder, fd, O_CLOEXEC) < 0) close(fd);
  }
  close(placeholder);
  registry.mutex.unlock();
}

Registry& GetRegistry() {
  static Registry* const registry = [] {
    pthread_atfork([] { GetRegistry().mutex.lock(); }, [] { GetRegistry().mutex.unlock(); },
                   DisownInChild);
    return new Registry;  // Never destroyed: threads may outlive static destructors.
  }();
  return *registry;
}

}  // namespace

Fd::Fd(int fd) : fd_(fd) {
  if (fd < 0) return;
  const int error = errno;
  Registry& registry = GetRegistry();
  const std::scoped_lock lock(registry.mutex);
  if (fd >= std::ssize(registry.owned)) registry.owned.resize(fd + 1);
  registry.owned[fd] = true;
  errno = error;
}

void Fd::Close() {
  if (fd_ < 0) return;
  Registry& registry = GetRegistry();
  const std::scoped_lock lock(registry.mutex);
  registry.owned[fd_] = false;
  close(std::exchange(fd_, -1));
}

void CountForks() { GetRegistry(); }

uint32_t ForkGeneration() { return fork_generation.load(std::memory_order_relaxed); }

}  // namespace weft::base
