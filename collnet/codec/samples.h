#ifndef WEFT_COLLNET_CODEC_SAMPLES_H_
#define WEFT_COLLNET_CODEC_SAMPLES_H_

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <random>
#include <vector>

#include "base/signature.h"
#include "collnet/kernels/reference.h"

namespace weft::collnet {

// Bell-shaped values, as gradients are. With `autocast` they have only bfloat16's bits.
inline std::vector<std::byte> Gradients(DataType type, size_t count, uint64_t seed,
                                        bool autocast = false) {
  std::mt19937_64 random(seed);
  std::normal_distribution<double> bell(0, 0.01);
  std::vector<std::byte> data(count * SizeOf(type));
  for (size_t i = 0; i < data.size(); i += SizeOf(type)) {
    reference::Write(type, bell(random), &data[i]);
    if (autocast) std::memset(&data[i], 0, 2);
  }
  return data;
}

}  // namespace weft::collnet

#endif  // WEFT_COLLNET_CODEC_SAMPLES_H_
