// Flips one bit of each float32 allreduce on rank 1, to show that weft-bench would notice.
#include <dlfcn.h>

#include "weft.h"

weft_status weft_allreduce(weft_comm* comm, const void* in, void* out, size_t count,
                           weft_dtype type, weft_op op) {
  auto* real = reinterpret_cast<decltype(&weft_allreduce)>(dlsym(RTLD_NEXT, "weft_allreduce"));
  const weft_status status = real(comm, in, out, count, type, op);
  if (type == WEFT_FLOAT32 && weft_comm_rank(comm) == 1) *static_cast<char*>(out) ^= 1;
  return status;
}
