#ifndef WEFT_TRANSPORT_FABRIC_CUDA_CONTEXT_H_
#define WEFT_TRANSPORT_FABRIC_CUDA_CONTEXT_H_

#include <functional>

namespace weft::transport {

// rxm and efa call CUDA from whichever thread uses them, and on a thread with no context that makes
// one on GPU 0. This returns what gives another thread the caller's. It never loads or starts CUDA,
// and is empty if the caller has no context.
std::function<void()> ShareCudaContext();

}  // namespace weft::transport

#endif  // WEFT_TRANSPORT_FABRIC_CUDA_CONTEXT_H_
