// weft-bench: one rank of a checked benchmark. Exits with 1 if a call fails or a value is wrong.
#include <algorithm>
#include <chrono>
#include <iostream>
#include <string>
#include <thread>
#include <variant>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/log.h"
#include "base/status.h"
#include "tools/bench/call.h"
#include "tools/bench/measure.h"
#include "tools/bench/options.h"
#include "tools/bench/rank.h"
#include "tools/bench/report.h"
#include "tools/bench/workload.h"

namespace weft::bench {
namespace {

std::vector<Call> Calls(const Options& options, int ranks) {
  Call call{.collective = options.collective, .ranks = ranks};
  if (call.collective == Collective::kBarrier) return {call};
  if (call.traits().rooted()) call.root = options.root;
  std::vector<Call> calls;
  for (const DataType type : options.types) {
    for (const ReduceOp op : call.traits().reduces ? options.ops : std::vector{ReduceOp::kSum}) {
      for (const uint64_t size : options.sizes) {
        call.type = type;
        call.op = op;
        call.count = size / SizeOf(type) / call.slices();
        calls.push_back(call);
      }
    }
  }
  return calls;
}

absl::Status Run(const Options& options) {
  WEFT_ASSIGN_OR_RETURN(const Rank rank, Rank::Join());
  const auto print = [&rank](const std::string& text) {
    if (rank.rank() == 0) std::cout << text << std::flush;
  };
  const uint64_t largest = std::ranges::max(options.sizes);
  WEFT_ASSIGN_OR_RETURN(const Buffer in, rank.Allocate(largest, options));
  WEFT_ASSIGN_OR_RETURN(const Buffer out,
                        rank.Allocate(options.out_of_place ? largest : 0, options));
  WEFT_ASSIGN_OR_RETURN(const Turns turns, Turns::Join(options.turns));

  if (!options.json) print(TableHead(options, rank.size(), rank.compress()));
  std::vector<Row> rows;
  for (const Call& call : Calls(options, rank.size())) {
    Row row{.call = call};
    if (options.out_of_place) {
      Workload workload(rank, call, options.data, in.get(), out.get());
      WEFT_ASSIGN_OR_RETURN(row.out_of_place, Measure(rank, options, turns, workload));
    }
    if (options.in_place) {
      Workload workload(rank, call, options.data, in.get(), in.get());
      WEFT_ASSIGN_OR_RETURN(row.in_place, Measure(rank, options, turns, workload));
    }
    if (!options.json) print(TableRow(row));
    rows.push_back(row);
  }
  print(options.json ? Json(options, rank.size(), rank.compress(), rows)
                     : TableFoot(options, rows));
  // A launcher may end every rank when one fails, so none leaves before the report is out.
  WEFT_RETURN_IF_ERROR(ToStatus(weft_barrier(rank.comm())));
  std::this_thread::sleep_for(std::chrono::duration<double>(options.hold_seconds));

  const uint64_t wrong = CountWrong(rows);
  if (wrong != 0) return absl::DataLossError(absl::StrCat(wrong, " values are wrong"));
  if (!std::cout) return absl::UnknownError("cannot write the report to standard output");
  return absl::OkStatus();
}

}  // namespace
}  // namespace weft::bench

int main(int argc, char** argv) {
  const auto parsed =
      weft::bench::ParseOptions({argv, static_cast<size_t>(argc)}, std::cout, std::cerr);
  const auto* options = std::get_if<weft::bench::Options>(&parsed);
  if (options == nullptr) return *std::get_if<int>(&parsed);
  const absl::Status status = weft::bench::Run(*options);
  if (status.ok()) return 0;
  std::cerr << "weft-bench: " + weft::base::Printable(status.message()) + "\n";
  return 1;
}
