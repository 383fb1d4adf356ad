#ifndef WEFT_COLLNET_CUDA_WAIT_CUH_
#define WEFT_COLLNET_CUDA_WAIT_CUH_

#include <cstdint>

#include "collnet/fifo/layout.h"

namespace weft::cuda {

// Words that the CPU or another GPU uses at the same time.
__device__ inline uint64_t Load(const uint64_t& word) {
  return *const_cast<const volatile uint64_t*>(&word);
}
__device__ inline void Store(uint64_t& word, uint64_t value) {
  *const_cast<volatile uint64_t*>(&word) = value;
}

// Returns false if the FIFO is stopped first.
template <typename Ready>
__device__ bool Wait(fifo::Header& header, Ready ready) {
  for (unsigned tries = 1; !ready(); ++tries) {
    if (tries % 16 == 0 && Load(header.stopped) != 0 && !ready()) {
      Store(header.gave_up, 1);
      return false;
    }
    __nanosleep(100);
  }
  return true;
}

}  // namespace weft::cuda

#endif  // WEFT_COLLNET_CUDA_WAIT_CUH_
