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
