#include "base/headroom.h"

#include <sys/eventfd.h>

#include <latch>
#include <thread>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "base/fd.h"
#include "base/memory.h"
#include "base/process.h"
#include "base/status.h"

namespace weft::base {

absl::Status CheckHeadroom(const Headroom& needed) {
  std::vector<Fd> descriptors;
  while (std::ssize(descriptors) < needed.descriptors) {
    if (!descriptors.emplace_back(eventfd(0, EFD_CLOEXEC)).valid())
      return ErrnoError("opening descriptors");
  }
  WEFT_ASSIGN_OR_RETURN(const Mapping memory, Mapping::Anonymous(needed.bytes + 1));
  std::latch done(1);
  std::vector<std::thread> threads;
  threads.reserve(needed.threads);
  const absl::Cleanup join = [&] {
    done.count_down();
    for (std::thread& thread : threads) thread.join();
  };
  while (std::ssize(threads) < needed.threads) {
    WEFT_ASSIGN_OR_RETURN(std::thread thread, StartThread("weft-headroom", [&] { done.wait(); }));
    threads.push_back(std::move(thread));
  }
  return absl::OkStatus();
}

// tcp allocates 16 MiB at a time.
absl::Status FindShortage() { return CheckHeadroom({.descriptors = 3, .bytes = 20 << 20}); }

}  // namespace weft::base
