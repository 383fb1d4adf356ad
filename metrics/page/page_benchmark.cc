// What the counter page adds to one collective: both records, and the clock read for each.
#include <memory>

#include "benchmark/benchmark.h"
#include "metrics/page/writer.h"

namespace weft::metrics {
namespace {

void Record(benchmark::State& state) {
  const auto page = std::make_unique<Page>();
  PageWriter writer(page.get());
  const std::unique_ptr<GroupObserver> observer = writer.OpenGroup({.id = 1, .size = 8});
  const Signature signature{.kind = Kind::kAllreduce, .type = DataType::kFloat32, .count = 16384};
  const bool clock = state.range(0) != 0;
  for (int64_t sequence = 0; state.KeepRunning(); ++sequence) {
    observer->Entered(sequence, signature, clock ? PageNow() : 2 * sequence);
    observer->Finished(sequence, Path::kRanks, true, clock ? PageNow() : 2 * sequence + 1);
  }
}
BENCHMARK(Record)->ArgName("clock")->Arg(0)->Arg(1);

}  // namespace
}  // namespace weft::metrics

BENCHMARK_MAIN();
