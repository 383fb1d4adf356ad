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
    kAll,
    kSliceRank,  // The rank whose slice the chunk is in.
    kRoot,
    kCaller,
  };
  enum class Owners : uint8_t {
    kWheel,  // Ranks and reducers, by their shares.
    kSliceRank,
    kRelays,  // The ranks other than the root, in turn.
    kRoot,
    kNone,  // It is between two ranks, the caller and the root, and has no part in the plan.
  };
  enum class Recipients : uint8_t { kAll, kOwner, kRoot, kCaller };
  // What the owner makes of the contributions.
  enum class Result : uint8_t {
    kReduced,
    kCopied,  // There is only one.
    kApart,   // Each goes to its contributor's slice of the output.
  };

  std::string_view name;
  Contributors contributors;
  Owners owners;
  Recipients recipients;
  Result result;
  bool has_data = true;

  constexpr bool reduces() const { return result == Result::kReduced; }
  constexpr bool paired() const { return owners == Owners::kNone; }
  constexpr bool rooted() const {
    return contributors == Contributors::kRoot || owners == Owners::kRoot ||
           recipients == Recipients::kRoot;
  }
  // Whether each rank owns a slice; and whether a rank's input, or its output, can hold them all.
  constexpr bool sliced() const { return owners == Owners::kSliceRank; }
  constexpr bool sliced_in() const { return sliced() && recipients == Recipients::kOwner; }
  constexpr bool sliced_out() const {
    return contributors == Contributors::kSliceRank || result == Result::kApart;
  }
  // Whether a signature may pick one slice by its root.
  constexpr bool takes_one_slice() const {
    return sliced() && !rooted() && result != Result::kApart;
  }
  // Whether the ranks of a host would otherwise send, or receive, data that they can share.
  constexpr bool combines() const { return reduces() || recipients == Recipients::kAll; }
};

// In Kind's order. A new collective is a row here. The build fails until the plan can run that row.
inline constexpr auto kShapes = [] {
  using From = Shape::Contributors;
  using Via = Shape::Owners;
  using To = Shape::Recipients;
  using As = Shape::Result;
  return std::array{
      Shape{"allreduce", From::kAll, Via::kWheel, To::kAll, As::kReduced},
      Shape{"allgather", From::kSliceRank, Via::kSliceRank, To::kAll, As::kCopied},
      Shape{"reduce_scatter", From::kAll, Via::kSliceRank, To::kOwner, As::kReduced},
      Shape{"broadcast", From::kRoot, Via::kRelays, To::kAll, As::kCopied},
      Shape{"barrier", From::kAll, Via::kWheel, To::kAll, As::kReduced, /*has_data=*/false},
      Shape{"reduce", From::kAll, Via::kRelays, To::kRoot, As::kReduced},
      Shape{"alltoall", From::kAll, Via::kSliceRank, To::kOwner, As::kApart},
      Shape{"send", From::kCaller, Via::kNone, To::kRoot, As::kCopied},
      Shape{"recv", From::kRoot, Via::kNone, To::kCaller, As::kCopied},
      Shape{"gather", From::kAll, Via::kRoot, To::kOwner, As::kApart},
      Shape{"scatter", From::kRoot, Via::kSliceRank, To::kOwner, As::kCopied},
      // No rank knows all its counts. So the group only agrees on it, and pairs move the data.
      Shape{"alltoallv", From::kAll, Via::kWheel, To::kAll, As::kReduced, /*has_data=*/false},
  };
}();
static_assert(kShapes.size() == kKinds);

// `kind` must be valid.
constexpr const Shape& ShapeOf(Kind kind) { return kShapes[static_cast<size_t>(kind)]; }

// How many slices a rank's two buffers hold. None, for one that is not touched.
struct Slices {
  uint32_t in = 1;
  uint32_t out = 1;

  constexpr uint32_t most() const { return in > out ? in : out; }
};

// For a whole collective, and not one slice of it.
constexpr Slices SlicesOf(const Signature& signature, int rank, int ranks) {
  const Shape& shape = ShapeOf(signature.kind);
  const auto all = static_cast<uint32_t>(ranks);
  if (shape.paired())
    return shape.recipients == Shape::Recipients::kRoot ? Slices{1, 0} : Slices{0, 1};
  const Slices slices{shape.sliced_in() ? all : 1, shape.sliced_out() ? all : 1};
  if (!shape.rooted() || signature.root == rank) return slices;
  return shape.contributors == Shape::Contributors::kRoot ? Slices{0, slices.out}
                                                          : Slices{slices.in, 0};
}

}  // namespace weft

#endif  // WEFT_BASE_SHAPE_H_
