// Cuts a reduction into calls that the vector loops can take: whole steps of at most kFanIn inputs.
#include "collnet/kernels/reduce.h"

#include <xmmintrin.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>

#include "collnet/kernels/float_mode.h"
#include "collnet/kernels/fold.h"

namespace weft::collnet {
namespace {

using kernels::Inputs;
using kernels::Kernel;
using kernels::kFanIn;
using kernels::kMaxStepBytes;
using kernels::Sink;

constexpr size_t kCacheLine = 64;
// The length of a partial result. kFanIn of them fit in the first-level cache with room to spare.
constexpr size_t kTileBytes = 2048;
// Below this, the fence after streaming stores costs more than they save.
constexpr size_t kMinStreamingBytes = 4096;

// Like Kernel::fold, but `bytes` may also be less than a step: a whole step is written even so.
void FoldLeaves(const Kernel& kernel, Inputs inputs, size_t offset, size_t bytes,
                std::byte* partial, const Sink& sink) {
  if (bytes >= kernel.step_bytes) {
    kernel.fold(inputs, offset, bytes, partial, sink);
    return;
  }
  alignas(kCacheLine) std::array<std::byte, kFanIn * kMaxStepBytes> padded;
  std::array<const std::byte*, kFanIn> copies;
  std::memset(padded.data(), 0, inputs.size() * kernel.step_bytes);
  for (size_t i = 0; i < inputs.size(); ++i) {
    std::byte* copy = &padded[i * kernel.step_bytes];
    std::memcpy(copy, inputs[i] + offset, bytes);
    copies[i] = copy;
  }
  kernel.fold({copies.data(), inputs.size()}, 0, kernel.step_bytes, partial, sink);
}

// Reduces one tile of any number of inputs. Aligned runs of kFanIn^k inputs are subtrees of the
// pairwise tree, so reducing them first keeps its order. 2048 inputs recurse three times.
// NOLINTNEXTLINE(misc-no-recursion)
void FoldSubtree(const Kernel& kernel, Inputs inputs, size_t offset, size_t bytes,
                 std::byte* partial) {
  if (inputs.size() <= kFanIn) {
    FoldLeaves(kernel, inputs, offset, bytes, partial, {});
    return;
  }
  size_t run = kFanIn;
  while (run * kFanIn < inputs.size()) run *= kFanIn;
  alignas(kCacheLine) std::array<std::array<std::byte, kTileBytes>, kFanIn> tiles;
  std::array<const std::byte*, kFanIn> children;
  size_t count = 0;
  for (size_t first = 0; first < inputs.size(); first += run, ++count) {
    FoldSubtree(kernel, inputs.subspan(first, std::min(run, inputs.size() - first)), offset, bytes,
                tiles[count].data());
    children[count] = tiles[count].data();
  }
  kernel.merge({children.data(), count}, 0, std::max(bytes, kernel.step_bytes) * kernel.widening,
               partial, {});
}

[[gnu::noinline]] void FoldTiles(const Kernel& kernel, Inputs inputs, size_t offset, size_t bytes,
                                 Sink sink) {
  alignas(kCacheLine) std::array<std::byte, kTileBytes> partial;
  for (size_t done = 0; done < bytes;) {
    const size_t tile = std::min(bytes - done, kTileBytes / kernel.widening);
    FoldSubtree(kernel, inputs, offset + done, tile, partial.data());
    kernel.finish(partial.data(), std::max(tile, kernel.step_bytes), sink);
    done += tile;
    sink.offset += tile;
  }
}

// `bytes` is a whole number of steps, or less than one.
void FoldSteps(const Kernel& kernel, Inputs inputs, size_t offset, size_t bytes, const Sink& sink) {
  if (inputs.size() <= kFanIn) {
    FoldLeaves(kernel, inputs, offset, bytes, nullptr, sink);
  } else {
    FoldTiles(kernel, inputs, offset, bytes, sink);
  }
}

// Less than a step, at `sink.offset` in inputs and outputs alike.
void FoldEdge(const Kernel& kernel, Inputs inputs, size_t bytes, const Sink& sink) {
  if (bytes == 0) return;
  alignas(kCacheLine) std::array<std::byte, kMaxStepBytes> step;
  std::byte* result = step.data();
  FoldSteps(kernel, inputs, sink.offset, bytes, {.outputs = {&result, 1}, .divisor = sink.divisor});
  for (std::byte* output : sink.outputs) std::memcpy(output + sink.offset, result, bytes);
}

// The most of `left` bytes that the vector loops take at once and that fit a tile when widened.
size_t NextTile(const Kernel& kernel, size_t left) {
  const size_t most = std::min(left, kTileBytes / kernel.widening);
  return most < kernel.step_bytes ? most : most & ~(kernel.step_bytes - 1);
}

// Divides and rounds `bytes` worth of elements, from NextTile, and stores them as `sink` says.
void FinishPartial(const Kernel& kernel, const std::byte* values, size_t bytes, const Sink& sink) {
  const size_t whole = std::max(bytes, kernel.step_bytes);
  alignas(kCacheLine) std::array<std::byte, kTileBytes> partial;
  kernel.from_order(values, whole * kernel.widening, partial.data());
  if (bytes == whole) return kernel.finish(partial.data(), bytes, sink);
  alignas(kCacheLine) std::array<std::byte, kMaxStepBytes> step;
  std::byte* result = step.data();
  kernel.finish(partial.data(), whole, {.outputs = {&result, 1}, .divisor = sink.divisor});
  for (std::byte* output : sink.outputs) std::memcpy(output + sink.offset, result, bytes);
}

constexpr ReduceOp Undivided(ReduceOp op) { return op == ReduceOp::kAvg ? ReduceOp::kSum : op; }

}  // namespace

[[gnu::flatten]] void Reduce(DataType type, ReduceOp op, std::span<const std::byte* const> inputs,
                             std::span<std::byte* const> outputs, size_t count, Stores stores) {
  if (count == 0) return;
  const size_t bytes = count * SizeOf(type);
  if (inputs.size() == 1) {
    for (std::byte* output : outputs) {
      if (output != inputs[0]) std::memcpy(output, inputs[0], bytes);
    }
    return;
  }
  const Kernel& kernel = kernels::FindKernel(type, op);
  const DefaultFloatMode mode;
  Sink sink{.outputs = outputs,
            .divisor = op == ReduceOp::kAvg ? inputs.size() : 1,
            .streaming = stores == Stores::kCached || bytes < kMinStreamingBytes ? 0
                         : stores == Stores::kNonTemporal                        ? outputs.size()
                                                                                 : 1};

  // Streaming stores need aligned vectors. Outputs that are aligned like the first get them.
  if (sink.streaming > 0) {
    const size_t head =
        -reinterpret_cast<uintptr_t>(outputs[0]) & (std::min(kCacheLine, kernel.step_bytes) - 1);
    if (head % SizeOf(type) == 0) {
      FoldEdge(kernel, inputs, head, sink);
      sink.offset = head;
    }
  }
  if (const size_t body = (bytes - sink.offset) & ~(kernel.step_bytes - 1); body > 0) {
    FoldSteps(kernel, inputs, sink.offset, body, sink);
    sink.offset += body;
  }
  FoldEdge(kernel, inputs, bytes - sink.offset, sink);
  if (sink.streaming > 0) _mm_sfence();
}

void ReduceToPartial(DataType type, ReduceOp op, std::span<const std::byte* const> inputs,
                     std::byte* partial, size_t count) {
  if (PartialType(type, op) == type)
    return Reduce(type, Undivided(op), inputs, {&partial, 1}, count);
  const Kernel& kernel = kernels::FindKernel(type, op);
  const DefaultFloatMode mode;
  alignas(kCacheLine) std::array<std::byte, kTileBytes> tile;
  alignas(kCacheLine) std::array<std::byte, kMaxStepBytes> step;
  const size_t bytes = count * SizeOf(type);
  for (size_t done = 0, part = 0; done < bytes; done += part) {
    part = NextTile(kernel, bytes - done);
    FoldSubtree(kernel, inputs, done, part, tile.data());
    std::byte* const to = partial + done * kernel.widening;
    const size_t whole = std::max(part, kernel.step_bytes);
    kernel.to_order(tile.data(), whole * kernel.widening, part == whole ? to : step.data());
    if (part != whole) std::memcpy(to, step.data(), part * kernel.widening);
  }
}

// Each tile is a walk from left to right, with a stack of the subtrees that await their siblings.
void SubtreeReducer::Reduce(DataType type, ReduceOp op, std::span<const SubtreeValue> values,
                            std::span<std::byte* const> outputs, size_t count) {
  const DataType wide = PartialType(type, op);
  const size_t widening = SizeOf(wide) / SizeOf(type);
  const Kernel& kernel = kernels::FindKernel(type, op);
  const DefaultFloatMode mode;
  const Subtree last = values.back().subtree;
  // Subtrees of one size are the leaves of a pairwise tree themselves, and are reduced at once.
  const bool level =
      last.size <= values[0].subtree.size &&
      std::ranges::all_of(values.first(values.size() - 1), [&](const SubtreeValue& value) {
        return value.subtree.size == values[0].subtree.size;
      });
  tiles_.resize(values.size() * kTileBytes);
  const size_t bytes = count * SizeOf(type);
  for (size_t done = 0, part = 0; done < bytes; done += part) {
    part = NextTile(kernel, bytes - done);
    const size_t elements = part / SizeOf(type);
    const auto join_from = [&](size_t first) {
      std::byte* tile = &tiles_[first * kTileBytes];
      collnet::Reduce(wide, Undivided(op), std::span(partials_).subspan(first), {&tile, 1},
                      elements);
      partials_.resize(first + 1);
      partials_.back() = tile;
      sizes_.resize(first + 1);
      sizes_.back() *= 2;
    };
    partials_.clear();
    sizes_.clear();
    for (const SubtreeValue& value : values) {
      const std::byte* data = value.data + done * Widening(value.subtree, type, op);
      if (value.subtree.size == 1 && widening > 1) {
        std::byte* const tile = &tiles_[partials_.size() * kTileBytes];
        ReduceToPartial(type, op, {&data, 1}, tile, elements);
        data = tile;
      }
      partials_.push_back(data);
      sizes_.push_back(value.subtree.size);
      while (!level && sizes_.size() > 1 && sizes_.back() == sizes_[sizes_.size() - 2])
        join_from(sizes_.size() - 2);
    }
    while (partials_.size() > 1) join_from(level ? 0 : partials_.size() - 2);
    if (wide == type && op != ReduceOp::kAvg) {
      for (std::byte* output : outputs) std::memcpy(output + done, partials_[0], part);
    } else {
      const size_t divisor = op == ReduceOp::kAvg ? last.first + last.size : 1;
      FinishPartial(kernel, partials_[0], part,
                    {.outputs = outputs, .offset = done, .divisor = divisor});
    }
  }
}

void Copy(std::byte* to, const std::byte* from, size_t bytes, Stores stores) {
  if (stores == Stores::kCached || bytes < kMinStreamingBytes) {
    std::memcpy(to, from, bytes);
    return;
  }
  const Kernel& kernel = kernels::FindKernel(DataType::kUint8, ReduceOp::kMax);
  const size_t head = -reinterpret_cast<uintptr_t>(to) & (kCacheLine - 1);
  const size_t end = head + ((bytes - head) & ~(kernel.step_bytes - 1));
  std::memcpy(to, from, head);
  kernel.fold({&from, 1}, head, end - head, nullptr,
              {.outputs = {&to, 1}, .offset = head, .streaming = 1});
  std::memcpy(to + end, from + end, bytes - end);
  _mm_sfence();
}

}  // namespace weft::collnet
