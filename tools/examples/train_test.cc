#include <set>
#include <sstream>
#include <string>

#include "gtest/gtest.h"
#include "tools/e2e/services.h"

namespace weft {
namespace {

// Returns the fingerprint of the weights that every rank reached.
std::string Train(int ranks, const std::string& lanes) {
  const e2e::Result result =
      e2e::Run({e2e::kWeftctl, "run", "-n", std::to_string(ranks), "--", "tools/examples/train"},
               {{"WEFT_LANES", lanes}});
  EXPECT_EQ(result.code, 0) << result.err;

  std::multiset<std::string> weights;
  std::istringstream lines(result.out);
  for (std::string line; std::getline(lines, line);) {
    EXPECT_GT(std::stod(line.substr(line.find("0."))), 0.9) << line;
    weights.insert(line.substr(line.rfind(' ')));
  }
  const std::string first = weights.empty() ? "" : *weights.begin();
  EXPECT_EQ(weights.count(first), ranks) << result.out;
  return first;
}

TEST(TrainTest, EveryRankLearnsTheSameWeightsOnEitherLane) {
  EXPECT_EQ(Train(3, "auto"), Train(3, "fabric"));
}

TEST(TrainTest, OtherRanksSamplesCount) { EXPECT_NE(Train(1, "auto"), Train(2, "auto")); }

}  // namespace
}  // namespace weft
