#ifndef WEFT_COLLNET_FIFO_CUT_H_
#define WEFT_COLLNET_FIFO_CUT_H_

#include <cstdint>
#include <optional>

#include "base/signature.h"
#include "collnet/fifo/layout.h"

namespace weft::fifo {

// Up to here LL's saving of two fences outweighs its doubling of the bytes.
inline constexpr uint64_t kMaxLLBytes = 4 << 10;

// How a producer cuts one collective into steps. Compiled by nvcc too.
struct Cut {
  Step common;  // All but `bytes`, `last` and the loans.
  Slices slices;
  uint64_t slice_bytes = 0;
  uint64_t step_bytes = 0;  // Of each slice. The last step may have fewer.

  // An empty collective has one empty step.
  constexpr uint64_t steps() const {
    return slice_bytes == 0 ? 1 : (slice_bytes + step_bytes - 1) / step_bytes;
  }
  constexpr Step At(uint64_t index) const {
    const uint64_t left = slice_bytes - index * step_bytes;
    Step step = common;
    step.bytes = left < step_bytes ? left : step_bytes;
    step.last = left <= step_bytes ? 1 : 0;
    return step;
  }
};

// Without a `protocol`, chooses it by size.
inline Cut CutOf(const Signature& signature, int rank, int ranks, const Layout& layout,
                 std::optional<Protocol> protocol) {
  const Slices slices = SlicesOf(signature, rank, ranks);
  const Protocol chosen = protocol.value_or(
      signature.bytes() * slices.most() <= kMaxLLBytes ? Protocol::kLL : Protocol::kSimple);
  return {.common = {.kind = signature.kind,
                     .type = signature.type,
                     .op = signature.op,
                     .protocol = chosen,
                     .root = static_cast<int16_t>(signature.root),
                     .by_ipc = static_cast<uint8_t>(signature.by_ipc),
                     .count = signature.count},
          .slices = slices,
          .slice_bytes = signature.bytes(),
          .step_bytes = layout.capacity(chosen) / slices.most() / 16 * 16};
}

}  // namespace weft::fifo

#endif  // WEFT_COLLNET_FIFO_CUT_H_
