// The codecs on one core, on bell-shaped data. Rates count the data before encoding. Each call
// takes one chunk of the largest size, in turn from a buffer that is larger than the cache.
#include <string>
#include <vector>

#include "benchmark/benchmark.h"
#include "collnet/codec/codec.h"
#include "collnet/codec/samples.h"

namespace weft::collnet {
namespace {

constexpr size_t kChunk = 256 << 10;
constexpr size_t kChunks = 256;

size_t Encode(Codec codec, DataType type, std::span<const std::byte> in, std::byte* out) {
  return codec == Codec::kInt8 ? EncodeInt8(type, in, out) : EncodeLossless(type, in, out);
}

void Run(benchmark::State& state, Codec codec, DataType type, bool autocast, bool decodes) {
  const std::vector<std::byte> chunk = Gradients(type, kChunk / SizeOf(type), 1, autocast);
  std::vector<std::byte> buffer;
  for (size_t i = 0; i < kChunks; ++i) buffer.insert(buffer.end(), chunk.begin(), chunk.end());
  std::vector<std::byte> payload(kChunk);
  const size_t size = Encode(codec, type, chunk, payload.data());
  for (size_t turn = 0; state.KeepRunning(); ++turn) {
    const std::span<std::byte> data(&buffer[turn % kChunks * kChunk], kChunk);
    Decoder decoder;
    if (!decodes) {
      benchmark::DoNotOptimize(Encode(codec, type, data, payload.data()));
    } else if (!decoder.Open(codec, type, {payload.data(), size}, kChunk) || !decoder.Read(data)) {
      state.SkipWithError("it did not decode");
    }
  }
  state.SetBytesProcessed(state.iterations() * static_cast<int64_t>(kChunk));
  state.counters["ratio"] = static_cast<double>(kChunk) / static_cast<double>(size);
}

void Add(const std::string& name, Codec codec, DataType type, bool autocast = false) {
  benchmark::RegisterBenchmark(name + "/encode", Run, codec, type, autocast, false);
  benchmark::RegisterBenchmark(name + "/decode", Run, codec, type, autocast, true);
}

void AddAll() {
  Add("lossless/bfloat16", Codec::kLossless, DataType::kBfloat16);
  Add("lossless/float32", Codec::kLossless, DataType::kFloat32);
  Add("lossless/autocast", Codec::kLossless, DataType::kFloat32, /*autocast=*/true);
  for (const DataType type : {DataType::kFloat16, DataType::kBfloat16, DataType::kFloat32})
    Add("int8/" + std::string(Name(type)), Codec::kInt8, type);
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
