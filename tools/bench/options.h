// What weft-bench is asked to measure.
#ifndef WEFT_TOOLS_BENCH_OPTIONS_H_
#define WEFT_TOOLS_BENCH_OPTIONS_H_

#include <cstdint>
#include <ostream>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "base/signature.h"
#include "tools/bench/call.h"
#include "tools/bench/data.h"

namespace weft::bench {

struct Options {
  Collective collective = Collective::kAllreduce;
  // Bytes in the larger of a rank's two buffers, as nccl-tests counts them.
  std::vector<uint64_t> sizes;
  std::vector<DataType> types;
  std::vector<ReduceOp> ops;
  Data data = Data::kPattern;  // Suits all of those types and ops.
  int root = 0;
  bool out_of_place = true;
  bool in_place = true;
  bool weft_alloc = true;  // Otherwise malloc.
  bool cuda = false;

  int warmups = 5;
  int iterations = 20;  // In each batch.
  int batches = 3;
  // If positive, replaces `iterations` with as many as take about this long.
  double batch_seconds = 0;
  double hold_seconds = 0;
  std::string turns;  // A referee's socket.

  bool check = true;
  bool json = false;
};

// Returns the options, or the exit code once help or a complaint has been printed.
std::variant<Options, int> ParseOptions(std::span<const char* const> arguments, std::ostream& out,
                                        std::ostream& errors);

}  // namespace weft::bench

#endif  // WEFT_TOOLS_BENCH_OPTIONS_H_
