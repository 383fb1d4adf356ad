// The CUDA runtime, in terms of Status and RAII.
#ifndef WEFT_COLLNET_CUDA_RUNTIME_H_
#define WEFT_COLLNET_CUDA_RUNTIME_H_

#include <cuda_runtime_api.h>

#include <cstddef>
#include <memory>
#include <string_view>

#include "absl/status/statusor.h"

namespace weft::cuda {

// OK, or says what was being done and why it failed.
absl::Status Check(cudaError_t error, std::string_view doing);

template <auto kRelease>
struct Releaser {
  void operator()(auto* handle) const { kRelease(handle); }
};
using DeviceBuffer = std::unique_ptr<std::byte, Releaser<cudaFree>>;

// Zeroed, on the current GPU.
absl::StatusOr<DeviceBuffer> AllocateZeroed(size_t bytes);

// While one exists, this thread may set things up although a stream is being captured.
class RelaxedCapture {
 public:
  RelaxedCapture() { cudaThreadExchangeStreamCaptureMode(&mode_); }
  RelaxedCapture(const RelaxedCapture&) = delete;
  RelaxedCapture& operator=(const RelaxedCapture&) = delete;
  ~RelaxedCapture() { cudaThreadExchangeStreamCaptureMode(&mode_); }

 private:
  cudaStreamCaptureMode mode_ = cudaStreamCaptureModeRelaxed;
};

}  // namespace weft::cuda

#endif  // WEFT_COLLNET_CUDA_RUNTIME_H_
