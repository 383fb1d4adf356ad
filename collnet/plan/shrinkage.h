#ifndef WEFT_COLLNET_PLAN_SHRINKAGE_H_
#define WEFT_COLLNET_PLAN_SHRINKAGE_H_

#include <array>
#include <cstdint>

#include "collnet/group_options.h"

namespace weft::collnet {

// Kinds of data, for forecasts. The last is float32 gradients of bfloat16 arithmetic.
enum class DataKind : uint8_t { kRandom, kFloat32, kBfloat16, kAutocast };
inline constexpr std::array kDataKindNames = {"random", "float32", "bfloat16", "autocast"};

// How many times smaller pieces are on the wire.
struct Shrinkage {
  double contributions = 1;
  double results = 1;  // A ring's partial sums are about the same.
};

// For sums over that many nodes. The ratios are those of a small transformer's gradients.
Shrinkage ShrinkageOf(DataKind data, Compression compression, int nodes);

}  // namespace weft::collnet

#endif  // WEFT_COLLNET_PLAN_SHRINKAGE_H_
