#include "collnet/cuda/runtime.h"

#include "absl/strings/str_cat.h"
#include "base/status.h"

namespace weft::cuda {

absl::Status Check(cudaError_t error, std::string_view doing) {
  if (error == cudaSuccess) return absl::OkStatus();
  cudaGetLastError();  // Or the next launch would report it.
  const std::string text = absl::StrCat("CUDA, ", doing, ": ", cudaGetErrorString(error));
  return error == cudaErrorMemoryAllocation ? absl::ResourceExhaustedError(text)
                                            : absl::UnknownError(text);
}

absl::StatusOr<DeviceBuffer> AllocateZeroed(size_t bytes) {
  const RelaxedCapture relaxed;
  void* data = nullptr;
  WEFT_RETURN_IF_ERROR(
      Check(cudaMalloc(&data, bytes), absl::StrCat("allocating ", bytes, " bytes")));
  DeviceBuffer buffer(static_cast<std::byte*>(data));
  // The default stream would wait for the application's.
  cudaStream_t raw = nullptr;
  WEFT_RETURN_IF_ERROR(
      Check(cudaStreamCreateWithFlags(&raw, cudaStreamNonBlocking), "creating a stream"));
  const std::unique_ptr<CUstream_st, Releaser<cudaStreamDestroy>> stream(raw);
  WEFT_RETURN_IF_ERROR(Check(cudaMemsetAsync(data, 0, bytes, raw), "zeroing memory"));
  WEFT_RETURN_IF_ERROR(Check(cudaStreamSynchronize(raw), "zeroing memory"));
  return buffer;
}

}  // namespace weft::cuda
