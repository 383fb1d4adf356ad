#include "tools/bench/options.h"

#include <sstream>
#include <string>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace weft::bench {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

std::variant<Options, int> Parse(std::vector<const char*> arguments, std::ostream& output) {
  arguments.insert(arguments.begin(), "weft-bench");
  return ParseOptions(arguments, output, output);
}

Options Accepted(const std::vector<const char*>& arguments) {
  std::ostringstream output;
  return std::get<Options>(Parse(arguments, output));
}

std::string Refusal(const std::vector<const char*>& arguments) {
  std::ostringstream output;
  EXPECT_EQ(std::get<int>(Parse(arguments, output)), 2);
  return output.str();
}

TEST(OptionsTest, ChecksByDefault) {
  EXPECT_TRUE(Accepted({}).check);
  EXPECT_FALSE(Accepted({"-c", "0"}).check);
}

TEST(OptionsTest, ExpandsSizes) {
  EXPECT_THAT(Accepted({}).sizes, ElementsAre(32 << 20));
  EXPECT_THAT(Accepted({"-b", "8", "-e", "1K", "-f", "8"}).sizes, ElementsAre(8, 64, 512));
  EXPECT_THAT(Accepted({"-b", "0", "-e", "4"}).sizes, ElementsAre(0, 1, 2, 4));
  EXPECT_THAT(Accepted({"-b", "1", "-e", "8", "-i", "3"}).sizes, ElementsAre(1, 4, 7));
  EXPECT_THAT(Accepted({"-e", "1k"}).sizes, ElementsAre(1024));
  EXPECT_THAT(Accepted({"--sizes", "1.5K,5GiB"}).sizes, ElementsAre(1536, uint64_t{5} << 30));
}

TEST(OptionsTest, TakesTheTypeNamesOfNcclTests) {
  EXPECT_THAT(Accepted({"-d", "half"}).types, ElementsAre(DataType::kFloat16));
  EXPECT_EQ(Accepted({"-d", "all"}).types.size(), kDataTypes);
}

TEST(OptionsTest, FitsTypesOpsAndPlacementToTheData) {
  EXPECT_EQ(Accepted({}).data, Data::kPattern);
  EXPECT_THAT(Accepted({"--data=random"}).types, ElementsAre(DataType::kInt32));
  EXPECT_THAT(Accepted({"--data=autocast", "-dall"}).types, ElementsAre(DataType::kFloat32));
  EXPECT_EQ(Accepted({"--data=bell", "-oall"}).ops.size(), kReduceOps - 1);
  EXPECT_FALSE(Accepted({"--data=bell"}).in_place);
  EXPECT_TRUE(Accepted({"--data=bell", "--collective=allgather"}).in_place);
}

TEST(OptionsTest, RunsExchangesOutOfPlaceOnly) {
  for (const char* name : {"alltoall", "alltoallv", "sendrecv"}) {
    EXPECT_FALSE(Accepted({"--collective", name}).in_place);
    EXPECT_THAT(Refusal({"--collective", name, "--placement=in-place"}), HasSubstr(name));
  }
  EXPECT_TRUE(Accepted({"--collective=gather"}).in_place);
}

TEST(CallTest, HasTheSizesAndFactorsOfNcclTests) {
  const auto expect = [](Collective collective, uint64_t bytes, double factor) {
    const Call call{.collective = collective, .type = DataType::kFloat32, .ranks = 4, .count = 10};
    EXPECT_EQ(call.bytes(), bytes) << Name(collective);
    EXPECT_EQ(call.BusFactor(), factor) << Name(collective);
  };
  using enum Collective;
  expect(kAllreduce, 40, 1.5);
  for (const Collective whole : {kBroadcast, kReduce, kSendrecv}) expect(whole, 40, 1);
  for (const Collective sliced : {kAllgather, kReduceScatter, kGather, kScatter, kAlltoall}) {
    expect(sliced, 160, 0.75);
  }
}

TEST(CallTest, UnevenPartsFillEveryBuffer) {
  for (int ranks = 1; ranks < 10; ++ranks) {
    const Call call{.collective = Collective::kAlltoallv, .ranks = ranks, .count = 101};
    for (int rank = 0; rank < ranks; ++rank) {
      uint64_t received = 0;
      for (int from = 0; from < ranks; ++from) received += call.Part(from, rank);
      EXPECT_EQ(received, call.bytes());
      EXPECT_EQ(call.Start(rank, ranks), call.bytes());
    }
    EXPECT_TRUE(ranks < 3 || call.Part(0, 1) < call.Part(1, 0));
  }
}

TEST(OptionsTest, RefusesWhatDoesNotSuitTheData) {
  EXPECT_THAT(Refusal({"--data=bell", "-dint32"}), HasSubstr("--data bell: give a float type"));
  EXPECT_THAT(Refusal({"--data=random", "-dfloat"}), HasSubstr("an integer type"));
  EXPECT_THAT(Refusal({"--data=autocast", "-dbfloat16"}), HasSubstr("float32"));
  EXPECT_THAT(Refusal({"--data=bell", "-oprod"}), HasSubstr("--op"));
  EXPECT_THAT(Refusal({"--data=bell", "--placement=in-place"}), HasSubstr("out-of-place"));
}

TEST(OptionsTest, NamesWhatItRefuses) {
  for (const char* size : {"12X", "-1", "nan", "1e30", "K"}) {
    EXPECT_THAT(Refusal({"-b", size}), AllOf(HasSubstr("--minbytes"), HasSubstr(size)));
  }
  EXPECT_THAT(Refusal({"-b", "2M", "-e", "1M"}), HasSubstr("--maxbytes"));
  EXPECT_THAT(Refusal({"-i", "0"}), HasSubstr("--stepbytes"));
  EXPECT_THAT(Refusal({"-f", "1"}), HasSubstr("--stepfactor"));
  EXPECT_THAT(Refusal({"-n", "0"}), HasSubstr("--iters"));
  EXPECT_THAT(Refusal({"--hold", "nan"}), HasSubstr("--hold"));
  EXPECT_THAT(Refusal({"-d", "flaot"}), AllOf(HasSubstr("flaot"), HasSubstr("bfloat16")));
  EXPECT_THAT(Refusal({"-o", "\x1b[2J"}), Not(HasSubstr("\x1b")));
}

}  // namespace
}  // namespace weft::bench
