// The table of shapes: all that tells one kind of collective from another. Compiled by nvcc too.
#ifndef WEFT_BASE_SHAPE_H_
#define WEFT_BASE_SHAPE_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "base/signature.h"

namespace weft {

// How a kind of collective moves its data. Its bytes are cut into chunks. Each chunk's
// *contributors* send their parts to its *owner*, which sends the result to its *recipients*.
struct Shape {
  enum class Contributors : uint8_t {
    kAll,        // The owner reduces their parts.
    kSliceRank,  // The rank whose slice the chunk is in.
    kRoot,
  };
  enum class Owners : uint8_t {
    kWheel,  // Ranks and reducers, by their shares.
    kSliceRank,
    kRelays,  // The ranks other than the contributor, in turn.
  };
  enum class Recipients : uint8_t { kAll, kOwner };

  std::string_view name;
  Contributors contributors;
  Owners owners;
  Recipients recipients;
  bool has_data = true;

  constexpr bool reduces() const { return contributors == Contributors::kAll; }
  constexpr bool rooted() const { return contributors == Contributors::kRoot; }
  // Whether a rank's input, or its output, holds a slice for every rank.
  constexpr bool sliced() const { return owners == Owners::kSliceRank; }
  constexpr bool sliced_in() const { return sliced() && recipients == Recipients::kOwner; }
  constexpr bool sliced_out() const { return contributors == Contributors::kSliceRank; }
};

// In Kind's order. A new collective is a row here. The build fails until the plan and CUDA IPC
// can run that row.
inline constexpr auto kShapes = [] {
  using From = Shape::Contributors;
  using Via = Shape::Owners;
  using To = Shape::Recipients;
  return std::array{
      Shape{"allreduce", From::kAll, Via::kWheel, To::kAll},
      Shape{"allgather", From::kSliceRank, Via::kSliceRank, To::kAll},
      Shape{"reduce_scatter", From::kAll, Via::kSliceRank, To::kOwner},
      Shape{"broadcast", From::kRoot, Via::kRelays, To::kAll},
      Shape{"barrier", From::kAll, Via::kWheel, To::kAll, /*has_data=*/false},
  };
}();
static_assert(kShapes.size() == kKinds);

// `kind` must be valid.
constexpr const Shape& ShapeOf(Kind kind) { return kShapes[static_cast<size_t>(kind)]; }

// How many slices a rank's two buffers hold. None, for an input that is not read.
struct Slices {
  uint32_t in = 1;
  uint32_t out = 1;

  constexpr uint32_t most() const { return in > out ? in : out; }
};

// For a whole collective, and not one slice of it.
constexpr Slices SlicesOf(const Signature& signature, int rank, int ranks) {
  const Shape& shape = ShapeOf(signature.kind);
  const auto all = static_cast<uint32_t>(ranks);
  if (shape.rooted() && signature.root != rank) return {0, 1};
  return {shape.sliced_in() ? all : 1, shape.sliced_out() ? all : 1};
}

}  // namespace weft

#endif  // WEFT_BASE_SHAPE_H_
