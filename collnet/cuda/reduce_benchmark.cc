// The reduce kernel beside a device-to-device copy, in turns: bytes read and written each second.
#include <algorithm>
#include <iostream>
#include <map>
#include <string>
#include <vector>

#include "base/clock.h"
#include "base/status.h"
#include "collnet/cuda/device_memory.h"
#include "collnet/cuda/ipc_kernels.h"
#include "collnet/cuda/runtime.h"

namespace weft::cuda {
namespace {

constexpr size_t kBytes = 256 << 20;
constexpr int kRounds = 9;
constexpr int kLaunches = 20;

absl::StatusOr<double> Rate(int buffers, auto launch) {
  const Nanos start = base::Now();
  for (int i = 0; i < kLaunches; ++i) WEFT_RETURN_IF_ERROR(Check(launch(), "launching"));
  WEFT_RETURN_IF_ERROR(Check(cudaDeviceSynchronize(), "running"));
  return 1.0 * buffers * kBytes * kLaunches / static_cast<double>(base::Now() - start);
}

absl::Status Run() {
  WEFT_RETURN_IF_ERROR(CheckGpu());
  WEFT_ASSIGN_OR_RETURN(const DeviceBuffer memory, AllocateZeroed(5 * kBytes));
  std::map<std::string, std::vector<double>> rates;
  for (int round = 0; round < kRounds; ++round) {
    const auto copy = [&] {
      return cudaMemcpyAsync(memory.get(), memory.get() + kBytes, kBytes, cudaMemcpyDeviceToDevice);
    };
    WEFT_ASSIGN_OR_RETURN(rates["copy"].emplace_back(), Rate(2, copy));
    for (const DataType type : {DataType::kFloat32, DataType::kBfloat16}) {
      for (const int inputs : {2, 4}) {
        ReduceJob job{.type = type,
                      .input_count = inputs,
                      .output_count = 1,
                      .bytes = kBytes,
                      .outputs = {memory.get()}};
        for (int i = 0; i < inputs; ++i) job.inputs[i] = memory.get() + (i + 1) * kBytes;
        WEFT_ASSIGN_OR_RETURN(
            rates[std::string(Name(type)) + "x" + std::to_string(inputs)].emplace_back(),
            Rate(inputs + 1, [&] { return LaunchReduce(job, nullptr); }));
      }
    }
  }
  for (auto& [name, samples] : rates) {
    std::ranges::sort(samples);
    std::cout << name << " " << samples[kRounds / 2] << " GB/s\n";
  }
  return absl::OkStatus();
}

}  // namespace
}  // namespace weft::cuda

int main() {
  const absl::Status status = weft::cuda::Run();
  if (!status.ok()) std::cerr << status.message() << "\n";
  return status.ok() ? 0 : 1;
}
