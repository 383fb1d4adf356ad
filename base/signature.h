// The words for a collective. The numbers appear on the wire and in the page: never change one.
#ifndef WEFT_BASE_SIGNATURE_H_
#define WEFT_BASE_SIGNATURE_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace weft {

enum class Kind : uint8_t {
  kAllreduce,
  kAllgather,
  kReduceScatter,
  kBroadcast,
  kBarrier,
  kReduce,
  kAlltoall,
  kSend,
  kReceive,
  kGather,
  kScatter,
  kAlltoallv,
};
inline constexpr int kKinds = 12;

// Numbered as in NCCL and weft.h.
enum class DataType : uint8_t {
  kInt8,
  kUint8,
  kInt32,
  kUint32,
  kInt64,
  kUint64,
  kFloat16,
  kFloat32,
  kFloat64,
  kBfloat16,
  kFloat8E4M3,
  kFloat8E5M2,
};
inline constexpr int kDataTypes = 12;

// Numbered as in NCCL and weft.h.
enum class ReduceOp : uint8_t { kSum, kProd, kMax, kMin, kAvg };
inline constexpr int kReduceOps = 5;

// `type` must be valid.
constexpr size_t SizeOf(DataType type) {
  constexpr std::array<uint8_t, kDataTypes> kSizes = {1, 1, 4, 4, 8, 8, 2, 4, 8, 2, 1, 1};
  return kSizes[static_cast<size_t>(type)];
}

// Lower-case names, or "unknown" for a value out of range.
std::string_view Name(Kind kind);
std::string_view Name(DataType type);
std::string_view Name(ReduceOp op);

inline constexpr int32_t kNoRoot = -1;

// What all ranks must agree on for one collective. Fields that a kind does not use keep their
// defaults.
struct Signature {
  Kind kind = Kind::kBarrier;
  DataType type = DataType::kUint8;
  ReduceOp op = ReduceOp::kSum;
  // The root, or the peer of a send or a receive. On an allgather or reduce-scatter, a root means
  // that only this rank's slice takes part and all others are empty; a window that straddles slices
  // is a series of these.
  int32_t root = kNoRoot;
  // Elements; where a buffer has a slice for each rank, in one slice.
  uint64_t count = 0;
  // The GPUs exchange the data themselves, over CUDA IPC. The group only sees that all agree.
  bool by_ipc = false;
  // Its values travel as int8. The session sets it, from the group's compression.
  bool int8 = false;

  // What the group moves.
  uint64_t bytes() const { return by_ipc ? 0 : count * SizeOf(type); }
  bool operator==(const Signature&) const = default;
};

// Such as "allreduce(count=8, float32, sum)". Safe on any field values.
std::string ToString(const Signature& signature);

}  // namespace weft

#endif  // WEFT_BASE_SIGNATURE_H_
