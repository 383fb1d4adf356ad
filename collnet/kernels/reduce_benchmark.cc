// The kernels beside memcpy. Rates count every byte read and written, so a copy moves twice its
// buffer and a reduction of two inputs three times. Names are CASE/INPUTS/BYTES.
#include <cstring>
#include <string>
#include <vector>

#include "benchmark/benchmark.h"
#include "collnet/kernels/reduce.h"
#include "hwy/aligned_allocator.h"

namespace weft::collnet {
namespace {

constexpr int64_t kKiB = 1024;
constexpr int64_t kMiB = 1024 * kKiB;

// Repeated, these bytes are an ordinary number in every type, a subnormal, and a NaN.
constexpr uint16_t kOrdinary = 0x3c3c;
constexpr uint16_t kSubnormal = 0x0001;
constexpr uint16_t kNan = 0xffff;

// Inputs, and one output after them.
class Buffers {
 public:
  Buffers(const benchmark::State& state, uint16_t fill) : bytes(state.range(1)) {
    for (int64_t i = 0; i <= state.range(0); ++i) {
      storage_.push_back(hwy::AllocateAligned<uint16_t>(bytes / 2));
      std::fill_n(storage_.back().get(), bytes / 2, fill);
      output = reinterpret_cast<std::byte*>(storage_.back().get());
      inputs.push_back(output);
    }
    inputs.pop_back();
  }

  void Report(benchmark::State& state) const {
    state.SetBytesProcessed(state.iterations() * std::ssize(storage_) * state.range(1));
  }

  const size_t bytes;
  std::vector<const std::byte*> inputs;
  std::byte* output = nullptr;

 private:
  std::vector<hwy::AlignedFreeUniquePtr<uint16_t[]>> storage_;
};

void Copy(benchmark::State& state) {
  const Buffers buffers(state, kOrdinary);
  while (state.KeepRunning()) {
    std::memcpy(buffers.output, buffers.inputs[0], buffers.bytes);
    benchmark::ClobberMemory();
  }
  buffers.Report(state);
}

void Kernel(benchmark::State& state, DataType type, ReduceOp op, uint16_t fill) {
  const Buffers buffers(state, fill);
  // As memcpy does, bypass the cache when the buffers are larger than it.
  const Stores stores = state.range(1) >= 16 * kMiB ? Stores::kNonTemporal : Stores::kCached;
  while (state.KeepRunning()) {
    Reduce(type, op, buffers.inputs, {&buffers.output, 1}, buffers.bytes / SizeOf(type), stores);
  }
  buffers.Report(state);
}

auto* Add(DataType type, ReduceOp op, const char* suffix = "", uint16_t fill = kOrdinary) {
  const std::string name = std::string(Name(type)) + "_" + std::string(Name(op)) + suffix;
  return benchmark::RegisterBenchmark(name, Kernel, type, op, fill)->Args({2, 64 * kKiB});
}

void AddAll() {
  benchmark::RegisterBenchmark("memcpy", Copy)->ArgsProduct({{1}, {8, 64 * kKiB, 64 * kMiB}});
  for (int index = 0; index < kDataTypes; ++index) {
    const auto type = static_cast<DataType>(index);
    auto* sum = Add(type, ReduceOp::kSum);
    if (type != DataType::kFloat32 && type != DataType::kBfloat16) continue;
    sum->ArgsProduct({{2, 4, 8}, {8, 64 * kMiB}})->ArgsProduct({{4, 8, 64}, {64 * kKiB}});
    Add(type, ReduceOp::kMax);
    Add(type, ReduceOp::kAvg);
    Add(type, ReduceOp::kSum, "_nan", kNan);
    Add(type, ReduceOp::kSum, "_subnormal", kSubnormal);
    Add(type, ReduceOp::kAvg, "_subnormal", kSubnormal);
  }
}

}  // namespace
}  // namespace weft::collnet

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;
  weft::collnet::AddAll();
  benchmark::RunSpecifiedBenchmarks();
  benchmark::Shutdown();
  return 0;
}
