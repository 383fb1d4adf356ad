#include "collnet/plan/plan.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "base/shape.h"
#include "collnet/codec/codec.h"

namespace weft::collnet {
namespace {

constexpr uint64_t kMaxDirectBytes = 8 << 10;  // Sent by one rank.
// Between two hosts the direct way moves no more bytes at any size, but copies and sums twice as
// many.
constexpr uint64_t kMaxPairBytes = 128 << 10;
constexpr uint64_t kMinChunk = 4 << 10;
constexpr uint64_t kMinLinkChunk = 16 << 10;

// The last chunk's owner sends it to every rank while the other links stand idle. So a chunk is
// about 0.25 ms of link time, and all its copies are a small part of the whole.
constexpr uint64_t kChunkBytesPerMbps = 32;
constexpr uint64_t kChunksPerRank = 64;
constexpr uint64_t kChunksPerStripe = 4;

// Next has a case for each way of choosing owners, which assumes this much of the rest.
constexpr bool HasPlan(const Shape& shape) {
  const bool scattered = shape.recipients == Shape::Recipients::kOwner;
  switch (shape.owners) {
    case Shape::Owners::kWheel:
      return shape.reduces() && shape.recipients == Shape::Recipients::kAll;
    case Shape::Owners::kRelays:
      return shape.rooted() && !scattered && shape.result != Shape::Result::kApart;
    case Shape::Owners::kSliceRank:
      return scattered || shape.contributors == Shape::Contributors::kSliceRank;
    case Shape::Owners::kRoot:
      return scattered;
    case Shape::Owners::kNone:
      return true;
  }
  return false;
}
static_assert(std::ranges::all_of(kShapes, HasPlan), "teach Plan::Next the new shape");

}  // namespace

Plan::Plan(int ranks, RingSizes ring_sizes, Epoch epoch, const Placement* placement)
    : ranks_(ranks),
      placement_(placement),
      max_chunk_(ring_sizes.max_chunk()),
      epoch_(std::move(epoch)) {
  const uint64_t mbps = uint64_t{epoch_.link_mbps} * std::max(1, epoch_.strands);
  const uint64_t ideal = epoch_.one_host ? max_chunk_ : mbps * kChunkBytesPerMbps * 9 / 8;
  link_chunk_ = std::min<uint64_t>(max_chunk_, std::bit_floor(std::max(kMinLinkChunk, ideal)));
  max_arc_ = std::min<uint64_t>(max_chunk_, std::bit_floor(std::max(kMinLinkChunk, 2 * ideal)));
  if (ranks > 1 && ranks <= kMaxDirectRanks)
    small_limit_ = std::min<uint64_t>(kMaxDirectBytes / (ranks - 1), link_chunk_) + 1;
  const auto add = [&](int32_t owner, uint32_t weight) {
    if (weight == 0) return;
    owners_.push_back(owner);
    arc_ends_.push_back(weight + (arc_ends_.empty() ? 0 : arc_ends_.back()));
  };
  for (int rank = 0; rank < ranks; ++rank) add(rank, epoch_.rank_weight);
  for (const ReducerShare& reducer : epoch_.reducers)
    add(ranks + static_cast<int32_t>(reducer.id), reducer.weight);

  // A reducer has credit for three whole chunks, and needs it for as many turns. Within reason,
  // the wheel shrinks until the longest arc is one chunk.
  uint64_t heaviest = std::max(1U, epoch_.rank_weight);
  for (const ReducerShare& reducer : epoch_.reducers)
    heaviest = std::max<uint64_t>(heaviest, reducer.weight);
  while (max_arc_ > max_chunk_ / 4 &&
         max_arc_ * owners_.size() * heaviest > max_chunk_ * arc_ends_.back() * 9 / 8) {
    max_arc_ /= 2;
  }
}

bool Plan::IsDirect(uint64_t bytes) const {
  return IsSmall(bytes) || ranks_ == 1 ||
         (ranks_ == 2 && !epoch_.one_host && bytes <= kMaxPairBytes);
}

Chunk Plan::Next(const Signature& signature, uint64_t turned, Cursor& cursor) const {
  const Shape& shape = ShapeOf(signature.kind);
  const uint64_t bytes = signature.bytes();
  Chunk chunk;
  if (bytes == 0 || (shape.rooted() && cursor.step == 0)) {
    chunk = OfAllreduce(0, turned, cursor.offset, kLine);
    cursor.step = 1;
  } else if (shape.owners == Shape::Owners::kWheel) {
    // No block of int8 may have two owners. The other chunks are powers of two already.
    chunk = OfAllreduce(bytes, turned, cursor.offset, signature.int8 ? kBlockBytes : kLine);
  } else {
    const int32_t root = signature.root == kNoRoot ? kNoRoot : MemberOf(signature.root);
    const bool all_slices = shape.sliced() && (shape.rooted() || root == kNoRoot);
    const int slices = placement_ != nullptr ? placement_->ranks() : ranks_;
    const int32_t first_step = shape.rooted() ? 1 : 0;
    chunk = Plain(bytes, cursor.offset);
    chunk.owner = root;
    if (shape.owners == Shape::Owners::kRelays)
      chunk.owner = Relay(root, bytes, turned, cursor.offset);
    if (all_slices) {
      chunk.slice = cursor.step - first_step;
      chunk.owner = MemberOf(chunk.slice);
      chunk.round = link_chunk_ * slices;
    }
    if (shape.contributors != Shape::Contributors::kAll)
      chunk.contributor = shape.contributors == Shape::Contributors::kRoot ? root : chunk.owner;
    if (shape.recipients == Shape::Recipients::kRoot) chunk.recipient = root;
    chunk.scattered =
        shape.recipients == Shape::Recipients::kOwner || chunk.recipient == chunk.owner;
    chunk.paced = epoch_.paces && shape.owners == Shape::Owners::kRelays && chunk.owner != root &&
                  bytes - cursor.offset > uint64_t{2} * chunk.round;
    chunk.apart = shape.result == Shape::Result::kApart;
    // The slices advance together, so that every link is busy throughout.
    if (all_slices && ++cursor.step < first_step + slices) return chunk;
    cursor.step = first_step;
  }
  cursor.offset += chunk.bytes;
  cursor.done = cursor.offset == bytes;
  return chunk;
}

Chunk Plan::OfAllreduce(uint64_t bytes, uint64_t turned, uint64_t offset, uint64_t grain) const {
  const bool direct = IsDirect(bytes);
  if (!direct && bytes >= kMinReducerBytes)
    return OnWheel(bytes, turned / grain * grain, offset, grain);
  Chunk chunk = Plain(bytes, offset);
  chunk.scattered = direct;
  if (!direct) chunk.owner = static_cast<int32_t>(turned / kMinReducerBytes % ranks_);
  return chunk;
}

Chunk Plan::Plain(uint64_t bytes, uint64_t offset) const {
  return {.offset = offset,
          .bytes = static_cast<uint32_t>(std::min<uint64_t>(bytes - offset, link_chunk_)),
          .round = link_chunk_ * ranks_};
}

// The root then sends, or receives, each byte once.
int32_t Plan::Relay(int32_t root, uint64_t bytes, uint64_t turned, uint64_t offset) const {
  if (ranks_ <= 2 || epoch_.one_host || bytes <= link_chunk_) return root;
  // A stripe may have fewer chunks than there are ranks, so it goes on where the last one stopped.
  const uint64_t position = offset + (epoch_.strands > 0 ? turned : 0);
  return (root + 1 + static_cast<int32_t>(position / link_chunk_ % (ranks_ - 1))) % ranks_;
}

Chunk Plan::OnWheel(uint64_t bytes, uint64_t turned, uint64_t offset, uint64_t grain) const {
  uint64_t arc =
      std::min<uint64_t>({link_chunk_, max_arc_, std::max(kMinChunk, bytes / owners_.size())});
  if (!epoch_.one_host && ranks_ > 2)
    arc = std::min(arc, std::max(2 * kMinLinkChunk, bytes / (kChunksPerRank * ranks_)));
  // The stripes before and after keep the other owners busy, so few and large chunks cost nothing.
  if (epoch_.strands > 0)
    arc = std::min<uint64_t>(max_arc_, std::max(2 * kMinLinkChunk, bytes / kChunksPerStripe));
  uint64_t wheel = std::max(grain, std::bit_floor(arc)) * owners_.size();
  // Small chunks matter only while the pipeline fills and drains. In between, larger ones cost less
  // CPU. A larger wheel is used for whole turns, so the shares stay exact.
  const uint64_t cruise = max_arc_ * owners_.size();
  for (uint64_t larger = 2 * wheel; larger <= cruise; larger *= 2) {
    const uint64_t into = (turned + offset) % larger;
    if (offset < into + larger || offset - into + 3 * larger > bytes) break;
    wheel = larger;
  }
  const auto end_of = [&](uint64_t weight) {
    return wheel * weight / arc_ends_.back() / grain * grain;
  };
  const uint64_t position = (turned + offset) % wheel;
  const auto found = std::ranges::upper_bound(arc_ends_, position, {}, end_of);
  const uint64_t length =
      std::min({end_of(*found) - position, bytes - offset, uint64_t{max_chunk_}});
  return {.offset = offset,
          .bytes = static_cast<uint32_t>(length),
          .owner = owners_[found - arc_ends_.begin()],
          .round = static_cast<uint32_t>(wheel)};
}

}  // namespace weft::collnet
