// The kinds of data that weft-bench can send. What a codec gains depends on the kind.
#ifndef WEFT_TOOLS_BENCH_DATA_H_
#define WEFT_TOOLS_BENCH_DATA_H_

#include <cstdint>
#include <string_view>

#include "base/signature.h"

namespace weft::bench {

enum class Data : uint8_t {
  kPattern,   // Small integers, which shrink far more than real data.
  kBell,      // Bell-shaped floats, like gradients and weights.
  kAutocast,  // Bell-shaped bfloat16 widened to float32, like gradients under autocast.
  kRandom,    // Integers of random bits, which do not shrink.
};
inline constexpr int kDataKinds = 4;

constexpr std::string_view Name(Data data) {
  if (data == Data::kBell) return "bell";
  if (data == Data::kAutocast) return "autocast";
  return data == Data::kRandom ? "random" : "pattern";
}

constexpr bool IsUnsigned(DataType type) {
  return type == DataType::kUint8 || type == DataType::kUint32 || type == DataType::kUint64;
}

constexpr bool IsInteger(DataType type) {
  return IsUnsigned(type) || type == DataType::kInt8 || type == DataType::kInt32 ||
         type == DataType::kInt64;
}

constexpr bool Suits(Data data, DataType type) {
  if (data == Data::kBell) return !IsInteger(type);
  if (data == Data::kAutocast) return type == DataType::kFloat32;
  return data == Data::kPattern || IsInteger(type);
}

// A product of many bell-shaped values leaves the type's range.
constexpr bool Suits(Data data, ReduceOp op) {
  return op != ReduceOp::kProd || data == Data::kPattern || data == Data::kRandom;
}

}  // namespace weft::bench

#endif  // WEFT_TOOLS_BENCH_DATA_H_
