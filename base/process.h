// What Weft needs from the process that it lives in.
#ifndef WEFT_BASE_PROCESS_H_
#define WEFT_BASE_PROCESS_H_

#include <cstdint>
#include <functional>
#include <span>
#include <thread>

#include "absl/status/statusor.h"

namespace weft::base {

// The cores that this process can keep busy: its cpuset, or its cgroup's quota if that is less.
// Where `siblings` processes were launched together, this one included, it is its share.
double UsableCpus(int siblings = 1);

// The cores that this process may run on. Processes that compete for the same ones have the same
// id, in whatever container they are. It is 0 if that cannot be known.
struct CpuPool {
  uint64_t id = 0;
  uint32_t cpus = 0;

  void Fields(auto& visit) { visit(id, cpus); }
};
CpuPool OwnCpuPool();

// From the kernel's generator: fit for secrets.
uint64_t RandomWord();

// Starts a thread that takes none of the host's signals, and runs on all of the process's CPUs
// even if the caller is pinned: or on those that are `preferred`, if any are. If `body` runs out of
// memory it is called again after a pause, so it must be able to resume. `name` is a literal of at
// most 15 characters.
absl::StatusOr<std::thread> StartThread(const char* name, std::function<void()> body,
                                        std::span<const int> preferred = {});

}  // namespace weft::base

#endif  // WEFT_BASE_PROCESS_H_
