#include "collnet/plan/shrinkage.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace weft::collnet {

Shrinkage ShrinkageOf(DataKind data, Compression compression, int nodes) {
  constexpr double kFloat32 = 1.17;
  if (compression == Compression::kOff) return {};
  if (compression == Compression::kInt8) {
    const double ratio = (data == DataKind::kBfloat16 ? 2 : 4) * 128.0 / 132;
    return {ratio, ratio};
  }
  if (data == DataKind::kRandom) return {};
  if (data == DataKind::kFloat32) return {kFloat32, kFloat32};
  if (data == DataKind::kBfloat16) return {1.41, 1.41};
  // DDP divides by the number of ranks first, which fills the low bytes unless that is a power of
  // two.
  if (!std::has_single_bit(static_cast<unsigned>(nodes))) return {1.34, kFloat32};
  // Each doubling of a sum's terms fills more of them.
  return {2.77, std::max(kFloat32, 1.87 / std::pow(std::log2(nodes), 0.16))};
}

}  // namespace weft::collnet
