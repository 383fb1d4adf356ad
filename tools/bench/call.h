// The table of what weft-bench can run, with nccl-tests' conventions for sizes and bandwidth. It
// follows weft.h and not the library's own table of shapes, which it is there to check.
#ifndef WEFT_TOOLS_BENCH_CALL_H_
#define WEFT_TOOLS_BENCH_CALL_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "base/signature.h"

namespace weft::bench {

enum class Collective : uint8_t {
  kAllreduce,
  kAllgather,
  kReduceScatter,
  kBroadcast,
  kBarrier,
  kReduce,
  kGather,
  kScatter,
  kAlltoall,
  kAlltoallv,
  kSendrecv,  // Each rank sends to the next, and receives from the one before.
};

struct Traits {
  std::string_view name;
  bool reduces = false;
  // Whether the input, or the output, holds a slice for every rank.
  bool sliced_in = false;
  bool sliced_out = false;
  // Whether only the root's input is read, or only its output written.
  bool from_root = false;
  bool to_root = false;
  bool in_place = true;

  constexpr bool rooted() const { return from_root || to_root; }
  constexpr bool sliced() const { return sliced_in || sliced_out; }
};

// In Collective's order.
inline constexpr std::array kTraits = {
    Traits{.name = "allreduce", .reduces = true},
    Traits{.name = "allgather", .sliced_out = true},
    Traits{.name = "reduce_scatter", .reduces = true, .sliced_in = true},
    Traits{.name = "broadcast", .from_root = true},
    Traits{.name = "barrier"},
    Traits{.name = "reduce", .reduces = true, .to_root = true},
    Traits{.name = "gather", .sliced_out = true, .to_root = true},
    Traits{.name = "scatter", .sliced_in = true, .from_root = true},
    Traits{.name = "alltoall", .sliced_in = true, .sliced_out = true, .in_place = false},
    Traits{.name = "alltoallv", .sliced_in = true, .sliced_out = true, .in_place = false},
    Traits{.name = "sendrecv", .in_place = false},
};
inline constexpr int kCollectives = kTraits.size();

constexpr const Traits& TraitsOf(Collective collective) {
  return kTraits[static_cast<size_t>(collective)];
}

constexpr std::string_view Name(Collective collective) { return TraitsOf(collective).name; }

// One line of the report.
struct Call {
  Collective collective = Collective::kBarrier;
  DataType type = DataType::kUint8;
  ReduceOp op = ReduceOp::kSum;
  int root = kNoRoot;
  int ranks = 1;
  uint64_t count = 0;  // Elements in one slice; for alltoallv, on average.

  constexpr const Traits& traits() const { return TraitsOf(collective); }
  constexpr uint64_t slices() const { return traits().sliced() ? ranks : 1; }
  constexpr uint64_t slice_bytes() const { return count * SizeOf(type); }
  // Of the larger of a rank's two buffers.
  constexpr uint64_t bytes() const { return slice_bytes() * slices(); }

  // Bus bandwidth over algorithm bandwidth.
  constexpr double BusFactor() const {
    const double others = (ranks - 1.0) / ranks;
    if (collective == Collective::kAllreduce) return 2 * others;
    return traits().sliced() ? others : 1;
  }

  // Elements in the slice that one rank has for another. In alltoallv a rank keeps `count`, and
  // shares the rest 1 : 3 : 5 and so on among the ranks after it. So all buffers are as long as in
  // alltoall, and as much crosses the bus.
  constexpr uint64_t Part(int from, int to) const {
    if (collective != Collective::kAlltoallv || from == to) return count;
    const uint64_t hops = (to - from + ranks) % ranks;
    const auto within = [this](uint64_t reach) { return count * reach * reach / (ranks - 1); };
    return within(hops) - within(hops - 1);
  }

  // Where that slice starts in the input of `from`.
  constexpr uint64_t Start(int from, int to) const {
    uint64_t start = 0;
    for (int rank = 0; traits().sliced_in && rank < to; ++rank) start += Part(from, rank);
    return start;
  }
};

}  // namespace weft::bench

#endif  // WEFT_TOOLS_BENCH_CALL_H_
