#ifndef WEFT_CONTROL_REDUCER_CAPACITY_H_
#define WEFT_CONTROL_REDUCER_CAPACITY_H_

#include <cstdint>

#include "transport/host.h"

namespace weft::control {

// What a reducer can give its groups. Its bandwidth is the lesser of the two speeds.
struct Capacity {
  uint32_t link_mbps = 0;
  uint32_t cpu_mbps = 0;  // Of all threads together.
  uint64_t memory_bytes = 0;
};

// Unless `core_mbps` says what one core can sum, it times the kernels for a few milliseconds.
Capacity MeasureCapacity(const transport::Host& host, uint32_t core_mbps, uint64_t memory_bytes);

}  // namespace weft::control

#endif  // WEFT_CONTROL_REDUCER_CAPACITY_H_
