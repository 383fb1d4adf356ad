#ifndef WEFT_METRICS_CODEC_BYTES_H_
#define WEFT_METRICS_CODEC_BYTES_H_

#include <array>
#include <cstddef>
#include <cstdint>

namespace weft::metrics {

// Why data was sent as it was. These numbers, and the order of the counts below, appear in the
// page.
enum class RawReason : uint8_t {
  kOff,
  kSmall,
  kSharedMemory,
  kDeviceMemory,
  kCpu,
  kIncompressible,
  kOldPeer,
  kLongPath,
};
inline constexpr std::array kRawReasonNames = {"off",           "small",    "shared_memory",
                                               "device_memory", "cpu",      "incompressible",
                                               "old_peer",      "long_path"};
inline constexpr std::array kCodecNames = {"lossless", "int8"};

// What became of the data that was sent.
struct CodecBytes {
  // By an index into the names above.
  static constexpr size_t Input(size_t codec) { return codec; }
  static constexpr size_t Output(size_t codec) { return kCodecNames.size() + codec; }
  static constexpr size_t Raw(size_t reason) { return 2 * kCodecNames.size() + reason; }

  void AddCoded(bool int8, uint64_t before, uint64_t after) {
    counts[Input(int8 ? 1 : 0)] += before;
    counts[Output(int8 ? 1 : 0)] += after;
  }
  void AddRaw(RawReason reason, uint64_t bytes) {
    counts[Raw(static_cast<size_t>(reason))] += bytes;
  }
  CodecBytes& operator+=(const CodecBytes& other) {
    for (size_t i = 0; i < counts.size(); ++i) counts[i] += other.counts[i];
    return *this;
  }

  static constexpr size_t kCounts = 16;  // With room for more reasons.
  std::array<uint64_t, kCounts> counts{};
};

}  // namespace weft::metrics

#endif  // WEFT_METRICS_CODEC_BYTES_H_
