#ifndef WEFT_API_NCCL_RUNTIME_PLACE_H_
#define WEFT_API_NCCL_RUNTIME_PLACE_H_

#include <cstdint>

namespace weft::nccl {

// A process's two ranks. NCCL tells only its profiler, so either may be unknown, as -1.
struct Place {
  int32_t in_job = -1;
  int32_t in_communicator = -1;
};

}  // namespace weft::nccl

#endif  // WEFT_API_NCCL_RUNTIME_PLACE_H_
