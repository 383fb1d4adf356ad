// gRPC aborts the process if it runs out of descriptors, threads or memory while it starts, and
// libfabric's tcp just does not connect.
#ifndef WEFT_BASE_HEADROOM_H_
#define WEFT_BASE_HEADROOM_H_

#include <cstddef>

#include "absl/status/status.h"

namespace weft::base {

struct Headroom {
  int descriptors = 0;
  int threads = 0;
  size_t bytes = 0;  // Of address space, beside the threads' stacks.
};

// Takes all of that at once, and gives it back. The error names the limit that was in the way.
absl::Status CheckHeadroom(const Headroom& needed);
// For a library that fails, or waits for ever, without saying why: names the limit if the process
// is at one of descriptors or of address space.
absl::Status FindShortage();

}  // namespace weft::base

#endif  // WEFT_BASE_HEADROOM_H_
