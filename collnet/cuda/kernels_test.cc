#include <cstring>
#include <random>
#include <vector>

#include "collnet/cuda/device_memory.h"
#include "collnet/cuda/ipc_kernels.h"
#include "collnet/cuda/runtime.h"
#include "collnet/kernels/reference.h"
#include "gtest/gtest.h"

namespace weft::cuda {
namespace {

namespace reference = collnet::reference;

constexpr size_t kBytes = 32 << 10;

// Values on which order and rounding show, then any bits at all: NaNs, infinities and subnormals.
std::vector<std::byte> Input(DataType type, int seed) {
  std::vector<std::byte> bytes = reference::RandomElements(type, kBytes / SizeOf(type), seed);
  std::mt19937 random(seed);
  for (size_t i = kBytes / 2; i < kBytes; ++i) bytes[i] = static_cast<std::byte>(random());
  // And zeros of both signs.
  std::memset(bytes.data(), 0, 2 * SizeOf(type));
  bytes[(seed % 2 + 1) * SizeOf(type) - 1] = std::byte{0x80};
  return bytes;
}

TEST(KernelsTest, EveryTypeAndOpGivesTheReferencesBits) {
  if (const absl::Status gpu = CheckGpu(); !gpu.ok()) GTEST_SKIP() << gpu.message();
  const DeviceBuffer memory = *AllocateZeroed((kMaxIpcRanks + 2) * kBytes);
  for (int index = 0; index < kDataTypes; ++index) {
    const auto type = static_cast<DataType>(index);
    ReduceJob job{.type = type, .output_count = 2, .bytes = kBytes};
    std::vector<std::vector<std::byte>> inputs;
    std::vector<const std::byte*> pointers;
    for (int i = 0; i < kMaxIpcRanks; ++i) {
      pointers.push_back(inputs.emplace_back(Input(type, i)).data());
      job.inputs[i] = memory.get() + (i + 2) * kBytes;
      ASSERT_TRUE(Copy(memory.get() + (i + 2) * kBytes, pointers[i], kBytes).ok());
    }
    job.outputs = {memory.get(), memory.get() + kBytes};
    for (const int count : {2, 3, 5, 8, 13, 16}) {
      for (int op = 0; op < kReduceOps; ++op) {
        job.input_count = count;
        job.op = static_cast<ReduceOp>(op);
        ASSERT_EQ(LaunchReduce(job, nullptr), cudaSuccess);
        std::vector<std::byte> got(kBytes);
        ASSERT_TRUE(Copy(got.data(), job.outputs[op % 2], kBytes).ok());
        const size_t elements = kBytes / SizeOf(type);
        const auto expected =
            reference::Reduce(type, job.op, std::span(pointers).first(count), elements);
        EXPECT_EQ(reference::FirstDifference(type, got.data(), expected.data(), elements),
                  std::nullopt)
            << Name(type) << " " << Name(job.op) << " of " << count;
      }
    }
  }
}

TEST(KernelsTest, AskingWhereAPointerIsNeedsNoGpu) {
  const int local = 0;
  EXPECT_FALSE(IsDevicePointer(&local));
  if (CheckGpu().ok()) {
    EXPECT_TRUE(IsDevicePointer(AllocateZeroed(8)->get()));
  }
}

}  // namespace
}  // namespace weft::cuda
