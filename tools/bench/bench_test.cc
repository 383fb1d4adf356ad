// Runs weft-bench on real ranks, which also puts every collective, type and op through its check.
#include <string>
#include <string_view>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tools/bench/call.h"
#include "tools/e2e/services.h"

namespace weft::bench {
namespace {

using ::testing::ContainsRegex;
using ::testing::HasSubstr;

constexpr char kBench[] = "tools/bench/weft-bench";

e2e::Result RunBench(int ranks, const std::vector<std::string>& flags,
                     const std::string& program = kBench,
                     const std::string& compress = "lossless") {
  std::vector<std::string> argv = {
      e2e::kWeftctl, "run", "-n",  std::to_string(ranks), "--", "env", "WEFT_COMPRESS=" + compress,
      program,       "-w0", "-n1", "--batches=1"};
  argv.insert(argv.end(), flags.begin(), flags.end());
  return e2e::Run(argv);
}

TEST(BenchTest, EveryCollectiveTypeAndOpIsRight) {
  for (const Traits& traits : kTraits) {
    const std::string kind(traits.name);
    const e2e::Result result =
        RunBench(3, {"--collective", kind, "-dall", "-oall", "-r2", "--sizes=0,100K"});
    EXPECT_EQ(result.code, 0) << kind << result.out << result.err;
    EXPECT_THAT(result.out, HasSubstr("Out of bounds values : 0 OK"));
  }
}

TEST(BenchTest, EveryKindOfDataIsRight) {
  for (const std::string data : {"bell", "autocast", "random"}) {
    for (const char* kind : {"allreduce", "reduce_scatter", "allgather"}) {
      const bool every = std::string_view(kind) == "allreduce";
      const e2e::Result result = RunBench(3, {"--collective", kind, "--data", data, "-dall",
                                              every ? "-oall" : "-osum", "--sizes=100K"});
      EXPECT_EQ(result.code, 0) << kind << result.out << result.err;
      EXPECT_THAT(result.out, HasSubstr("Data: " + data + ". Compression: lossless."));
    }
  }
}

TEST(BenchTest, BoundsAndReportsTheErrorOfInt8) {
  for (const char* data : {"--data=pattern", "--data=bell"}) {
    for (const char* kind : {"--collective=allreduce", "--collective=reduce_scatter"}) {
      const e2e::Result result =
          RunBench(3, {data, kind, "-dall", "--sizes=1K,200K"}, kBench, "int8");
      EXPECT_EQ(result.code, 0) << result.out << result.err;
      EXPECT_THAT(result.out, ContainsRegex("Worst error of int8 +: (0\\.[1-9]|1\\.)"));
    }
  }
  const e2e::Result result = RunBench(2, {"--json", "--sizes=64K"}, kBench, "int8");
  EXPECT_THAT(result.out, ContainsRegex(R"("compress": "int8".*"error": 0\.0)"));
}

TEST(BenchTest, SixtyFourRanksAreRight) {
  const e2e::Result result = RunBench(64, {"--sizes=8,1M", "--placement=in-place"});
  EXPECT_EQ(result.code, 0) << result.err;
  EXPECT_THAT(result.out, HasSubstr("Out of bounds values : 0 OK"));
}

TEST(BenchTest, PrintsOneLineOfJson) {
  const e2e::Result result = RunBench(2, {"--json", "--sizes=1K", "--buffers=malloc"});
  EXPECT_EQ(result.code, 0) << result.err;
  EXPECT_THAT(result.out,
              ContainsRegex("^\\{[^\n]*\"ranks\": 2, [^\n]*\"wrong\": 0, [^\n]*\\}\n$"));
}

TEST(BenchTest, FailsOnAWrongValue) {
  const e2e::Result result = RunBench(2, {"--sizes=1K"}, "tools/bench/faulty_bench");
  EXPECT_EQ(result.code, 1);
  EXPECT_THAT(result.out, HasSubstr("Out of bounds values : 3 FAILED"));
}

TEST(BenchTest, PassesOnTheLibrarysError) {
  const e2e::Result result = RunBench(2, {"--collective=broadcast", "-r7", "--sizes=8"});
  EXPECT_EQ(result.code, 1);
  EXPECT_THAT(result.err, ContainsRegex("weft-bench: .*root"));
}

}  // namespace
}  // namespace weft::bench
