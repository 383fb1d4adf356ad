#ifndef WEFT_COLLNET_NCCL_MAPPED_GPU_H_
#define WEFT_COLLNET_NCCL_MAPPED_GPU_H_

#include <istream>
#include <string>

namespace weft::nccl {

// The GPU that a process has a context on, such as "nvidia3", from its /proc/PID/maps: NCCL does
// not say, and the plugin may not ask CUDA. Empty unless exactly one GPU's device file is mapped.
std::string MappedGpu(std::istream& maps);

}  // namespace weft::nccl

#endif  // WEFT_COLLNET_NCCL_MAPPED_GPU_H_
