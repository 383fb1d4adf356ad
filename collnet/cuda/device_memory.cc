#include "collnet/cuda/device_memory.h"

#include <cuda.h>
#include <dlfcn.h>

#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "collnet/cuda/runtime.h"

namespace weft::cuda {
namespace {

// The runtime's own query would start CUDA. The driver's fails at once if nobody has.
using Query = decltype(&cuPointerGetAttribute);

Query FindQuery() {
  static const Query query = [] {
    void* driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_LOCAL);
    return driver == nullptr ? nullptr
                             : reinterpret_cast<Query>(dlsym(driver, "cuPointerGetAttribute"));
  }();
  return query;
}

}  // namespace

bool DriverPresent() { return FindQuery() != nullptr; }

bool IsDevicePointer(const void* pointer) {
  unsigned type = 0;
  return DriverPresent() &&
         FindQuery()(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
                     reinterpret_cast<CUdeviceptr>(pointer)) == CUDA_SUCCESS &&
         type == CU_MEMORYTYPE_DEVICE;
}

absl::Status CheckGpu() {
  int count = 0;
  const cudaError_t error = DriverPresent() ? cudaGetDeviceCount(&count) : cudaErrorNoDevice;
  if (error == cudaSuccess) return absl::OkStatus();
  return absl::UnimplementedError(absl::StrCat(
      "WEFT_CUDA memory and the stream calls need an NVIDIA GPU with a driver for CUDA 13, but ",
      DriverPresent() ? cudaGetErrorString(error) : "libcuda.so.1 was not found",
      "; use host memory, or give the container a GPU"));
}

absl::Status Copy(void* to, const void* from, size_t bytes) {
  WEFT_RETURN_IF_ERROR(Check(cudaMemcpy(to, from, bytes, cudaMemcpyDefault), "copying"));
  return Check(cudaStreamSynchronize(nullptr), "copying");
}

DeviceHeap::~DeviceHeap() {
  for (const auto& [pointer, bytes] : allocations_) cudaFree(pointer);
}

absl::StatusOr<void*> DeviceHeap::Allocate(size_t bytes) {
  WEFT_RETURN_IF_ERROR(CheckGpu());
  WEFT_ASSIGN_OR_RETURN(DeviceBuffer buffer, AllocateZeroed(bytes));
  const std::scoped_lock lock(mutex_);
  allocations_[buffer.get()] = bytes;
  return buffer.release();
}

size_t DeviceHeap::SizeOf(void* pointer) {
  const std::scoped_lock lock(mutex_);
  const auto found = allocations_.find(pointer);
  return found != allocations_.end() ? found->second : 0;
}

absl::Status DeviceHeap::Free(void* pointer) {
  std::unique_lock lock(mutex_);
  allocations_.erase(pointer);
  lock.unlock();
  return Check(cudaFree(pointer), "freeing memory");
}

}  // namespace weft::cuda
