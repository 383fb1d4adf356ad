#ifndef WEFT_TRANSPORT_DISCOVERY_MAPPED_GPU_H_
#define WEFT_TRANSPORT_DISCOVERY_MAPPED_GPU_H_

#include <filesystem>
#include <string>

namespace weft::transport {

// The GPU that this process has a context on, such as "nvidia3", from its memory map: NCCL does not
// say, and the plugin may not ask CUDA. Empty unless exactly one GPU's device file is mapped.
std::string MappedGpu(const std::filesystem::path& proc = "/proc");

// Such as "0000:3b:00.0", or empty if the driver does not list that GPU.
std::string PciAddressOf(const std::string& gpu, const std::filesystem::path& proc = "/proc");

}  // namespace weft::transport

#endif  // WEFT_TRANSPORT_DISCOVERY_MAPPED_GPU_H_
