#include "transport/channel/shared_heap.h"

#include <sys/sysinfo.h>

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/status.h"

namespace weft::transport {

absl::StatusOr<void*> SharedHeap::Allocate(size_t bytes) {
  // A memfd of any size can be made, and would fail only when touched.
  if (struct sysinfo info{};
      sysinfo(&info) == 0 && bytes / info.mem_unit > info.totalram + info.totalswap) {
    return absl::ResourceExhaustedError(
        absl::StrCat("cannot allocate ", bytes, " bytes: that is more than this host has"));
  }
  Allocation allocation{.id = ++last_id_};
  WEFT_ASSIGN_OR_RETURN(allocation.memfd,
                        base::CreateMemfd("weft-buffer", std::max<size_t>(bytes, 1)));
  WEFT_ASSIGN_OR_RETURN(allocation.mapping, base::Mapping::Shared(allocation.memfd));
  std::byte* data = allocation.mapping.data();
  allocations_.emplace(data, std::move(allocation));
  return data;
}

const Allocation* SharedHeap::Find(const std::byte* data, size_t bytes) const {
  const auto after = allocations_.upper_bound(data);
  if (after == allocations_.begin()) return nullptr;
  const Allocation& allocation = std::prev(after)->second;
  return base::OffsetIn(allocation.mapping.bytes(), data, bytes).has_value() ? &allocation
                                                                             : nullptr;
}

}  // namespace weft::transport
