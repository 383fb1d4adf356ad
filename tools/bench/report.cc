#include "tools/bench/report.h"

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/signature.h"
#include "tools/bench/workload.h"

namespace weft::bench {
namespace {

std::string_view OpName(const Row& row) {
  return row.call.traits().reduces ? Name(row.call.op) : "none";
}

std::string_view BuffersName(const Options& options) {
  if (options.cuda) return "CUDA";
  return options.weft_alloc ? "weft_alloc" : "malloc";
}

std::string_view CompressName(weft_compress compress) {
  if (compress == WEFT_COMPRESS_INT8) return "int8";
  return compress == WEFT_COMPRESS_LOSSLESS ? "lossless" : "off";
}

// Empty if every result had to be exact.
std::string ErrorLine(std::span<const Row> rows) {
  double worst = -1;
  for (const Row& row : rows) {
    for (const auto& measurement : {row.out_of_place, row.in_place}) {
      if (measurement) worst = std::max(worst, measurement->error.value_or(-1));
    }
  }
  if (worst < 0) return "";
  return absl::StrFormat("# Worst error of int8  : %.2f%% of the result's norm; %g%% is allowed\n",
                         100 * worst, 100 * kMaxInt8Error);
}

// In GB/s.
double AlgorithmBandwidth(const Row& row, const Measurement& measurement) {
  return static_cast<double>(row.call.bytes()) / measurement.seconds / 1e9;
}

// What each link would carry, in GB/s, if a ring ran this fast.
double BusBandwidth(const Row& row, const Measurement& measurement) {
  return row.call.BusFactor() * AlgorithmBandwidth(row, measurement);
}

std::string Cells(const Row& row, const std::optional<Measurement>& measurement) {
  if (!measurement) return absl::StrFormat("  %11s %7s %7s %6s", "N/A", "N/A", "N/A", "N/A");
  return absl::StrFormat("  %11.2f %7.2f %7.2f %6s", measurement->seconds * 1e6,
                         AlgorithmBandwidth(row, *measurement), BusBandwidth(row, *measurement),
                         measurement->wrong ? absl::StrCat(*measurement->wrong) : "N/A");
}

std::string Json(const Row& row, const std::optional<Measurement>& measurement) {
  if (!measurement) return "null";
  return absl::StrFormat(
      R"({"time_us": %.3f, "min_time_us": %.3f, "max_time_us": %.3f, "cpu_us": %.3f, )"
      R"("algbw_gbs": %g, "busbw_gbs": %g, "runs": %d, "wrong": %s, "error": %s})",
      measurement->seconds * 1e6, measurement->min_seconds * 1e6, measurement->max_seconds * 1e6,
      measurement->cpu_seconds * 1e6, AlgorithmBandwidth(row, *measurement),
      BusBandwidth(row, *measurement), measurement->runs,
      measurement->wrong ? absl::StrCat(*measurement->wrong) : "null",
      measurement->error ? absl::StrCat(*measurement->error) : "null");
}

}  // namespace

uint64_t CountWrong(std::span<const Row> rows) {
  uint64_t wrong = 0;
  for (const Row& row : rows) {
    for (const auto& measurement : {row.out_of_place, row.in_place}) {
      if (measurement) wrong += measurement->wrong.value_or(0);
    }
  }
  return wrong;
}

std::string TableHead(const Options& options, int ranks, weft_compress compress) {
  return absl::StrFormat(
      "# Weft %s: %s, %d rank%s, %s buffers. The slowest rank's time, median of %d batch%s.\n"
      "# Data: %s. Compression: %s.\n"
      "#\n"
      "#                                                            out-of-place"
      "                          in-place\n"
      "#       size        count        type  redop  root         time   algbw   busbw #wrong"
      "         time   algbw   busbw #wrong\n"
      "#        (B)   (elements)                                  (us)  (GB/s)  (GB/s)       "
      "         (us)  (GB/s)  (GB/s)\n",
      weft_version(), Name(options.collective), ranks, ranks == 1 ? "" : "s", BuffersName(options),
      options.batches, options.batches == 1 ? "" : "es", Name(options.data),
      CompressName(compress));
}

std::string TableRow(const Row& row) {
  return absl::StrFormat("%12d %12d %11s %6s %5d%s%s\n", row.call.bytes(), row.call.count,
                         Name(row.call.type), OpName(row), row.call.root,
                         Cells(row, row.out_of_place), Cells(row, row.in_place));
}

std::string TableFoot(const Options& options, std::span<const Row> rows) {
  double total = 0;
  int measurements = 0;
  for (const Row& row : rows) {
    for (const auto& measurement : {row.out_of_place, row.in_place}) {
      if (!measurement) continue;
      total += BusBandwidth(row, *measurement);
      ++measurements;
    }
  }
  const uint64_t wrong = CountWrong(rows);
  return absl::StrFormat(
      "# Out of bounds values : %s\n%s# Avg bus bandwidth    : %g\n",
      options.check ? absl::StrCat(wrong, wrong == 0 ? " OK" : " FAILED") : "not checked",
      ErrorLine(rows), total / measurements);
}

std::string Json(const Options& options, int ranks, weft_compress compress,
                 std::span<const Row> rows) {
  std::vector<std::string> results;
  for (const Row& row : rows) {
    results.push_back(
        absl::StrFormat(R"({"size": %d, "count": %d, "type": "%s", "op": "%s", "root": %d, )"
                        R"("out_of_place": %s, "in_place": %s})",
                        row.call.bytes(), row.call.count, Name(row.call.type), OpName(row),
                        row.call.root, Json(row, row.out_of_place), Json(row, row.in_place)));
  }
  return absl::StrFormat(
      R"({"version": "%s", "collective": "%s", "ranks": %d, "buffers": "%s", "wrong": %s, )"
      R"("data": "%s", "compress": "%s", )"
      "\"results\": [%s]}\n",
      weft_version(), Name(options.collective), ranks, BuffersName(options),
      options.check ? absl::StrCat(CountWrong(rows)) : "null", Name(options.data),
      CompressName(compress), absl::StrJoin(results, ", "));
}

}  // namespace weft::bench
