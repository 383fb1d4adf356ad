#ifndef WEFT_TRANSPORT_CHANNEL_SHARED_HEAP_H_
#define WEFT_TRANSPORT_CHANNEL_SHARED_HEAP_H_

#include <cstddef>
#include <cstdint>
#include <map>

#include "absl/status/statusor.h"
#include "base/bytes.h"
#include "base/fd.h"
#include "base/memory.h"

namespace weft::transport {

// Memory that a peer on the same host can map.
struct Allocation {
  uint64_t id = 0;  // Never 0, and never reused by its heap.
  base::Fd memfd;
  base::Mapping mapping;

  bool Holds(const std::byte* pointer) const { return base::PointsInto(mapping.bytes(), pointer); }
};

// A place in a peer's allocation. An id of 0 means none.
struct SharedBuffer {
  uint64_t id = 0;
  uint64_t offset = 0;
};

// Owns allocations. Not thread-safe.
class SharedHeap {
 public:
  absl::StatusOr<void*> Allocate(size_t bytes);
  // `allocation` came from Find.
  void Free(const Allocation& allocation) { allocations_.erase(allocation.mapping.data()); }
  // The allocation that holds all of these bytes, or null. Valid until it is freed.
  const Allocation* Find(const std::byte* data, size_t bytes) const;

 private:
  std::map<const std::byte*, Allocation> allocations_;
  uint64_t last_id_ = 0;
};

}  // namespace weft::transport

#endif  // WEFT_TRANSPORT_CHANNEL_SHARED_HEAP_H_
