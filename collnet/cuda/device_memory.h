// GPU memory, for code that does not include CUDA's headers. Safe on a machine with no GPU.
#ifndef WEFT_COLLNET_CUDA_DEVICE_MEMORY_H_
#define WEFT_COLLNET_CUDA_DEVICE_MEMORY_H_

#include <cstddef>
#include <map>
#include <mutex>

#include "absl/status/statusor.h"

namespace weft::cuda {

// Whether this machine has NVIDIA's driver. Neither of these two starts CUDA.
bool DriverPresent();
bool IsDevicePointer(const void* pointer);

// kUnimplemented, with the reason, if no GPU can be used.
absl::Status CheckGpu();

// Between any two places, and done on return.
absl::Status Copy(void* to, const void* from, size_t bytes);

// Owns allocations on GPUs. Thread-safe.
class DeviceHeap {
 public:
  DeviceHeap() = default;
  DeviceHeap(const DeviceHeap&) = delete;
  DeviceHeap& operator=(const DeviceHeap&) = delete;
  ~DeviceHeap();

  // Zeroed, on the calling thread's current GPU.
  absl::StatusOr<void*> Allocate(size_t bytes);
  // Of the allocation that starts there, or 0.
  size_t SizeOf(void* pointer);
  // Waits for the GPU's work, as cudaFree does.
  absl::Status Free(void* pointer);

 private:
  std::mutex mutex_;
  std::map<void*, size_t> allocations_;
};

}  // namespace weft::cuda

#endif  // WEFT_COLLNET_CUDA_DEVICE_MEMORY_H_
