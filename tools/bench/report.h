// Prints results as a table with nccl-tests' columns, or as one JSON object.
#ifndef WEFT_TOOLS_BENCH_REPORT_H_
#define WEFT_TOOLS_BENCH_REPORT_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "tools/bench/call.h"
#include "tools/bench/measure.h"
#include "tools/bench/options.h"
#include "weft.h"

namespace weft::bench {

struct Row {
  Call call;
  std::optional<Measurement> out_of_place;
  std::optional<Measurement> in_place;
};

uint64_t CountWrong(std::span<const Row> rows);

std::string TableHead(const Options& options, int ranks, weft_compress compress);
std::string TableRow(const Row& row);
std::string TableFoot(const Options& options, std::span<const Row> rows);

std::string Json(const Options& options, int ranks, weft_compress compress,
                 std::span<const Row> rows);

}  // namespace weft::bench

#endif  // WEFT_TOOLS_BENCH_REPORT_H_
