#include "tools/bench/pattern.h"

#include <vector>

#include "gtest/gtest.h"

namespace weft::bench {
namespace {

TEST(EncodeTest, GivesKnownBits) {
  EXPECT_EQ(Encode(DataType::kFloat16, 1), 0x3c00);
  EXPECT_EQ(Encode(DataType::kFloat16, -2.5), 0xc100);
  EXPECT_EQ(Encode(DataType::kBfloat16, 260), 0x4382);
  EXPECT_EQ(Encode(DataType::kFloat8E4M3, 448), 0x7e);
  EXPECT_EQ(Encode(DataType::kFloat8E4M3, 1.0 / 512), 0x01);
  EXPECT_EQ(Encode(DataType::kFloat8E5M2, 0), 0);
  EXPECT_EQ(Encode(DataType::kInt64, -1.75), ~uint64_t{0});
}

TEST(EncodeTest, RoundsTiesToEven) {
  EXPECT_EQ(Encode(DataType::kFloat8E5M2, 9), Encode(DataType::kFloat8E5M2, 8));
  EXPECT_EQ(Encode(DataType::kFloat8E5M2, 11), Encode(DataType::kFloat8E5M2, 12));
  EXPECT_EQ(Encode(DataType::kFloat8E5M2, 15), Encode(DataType::kFloat8E5M2, 16));
}

TEST(DecodeTest, UndoesEncode) {
  for (const DataType type : {DataType::kFloat16, DataType::kFloat32, DataType::kFloat64,
                              DataType::kBfloat16, DataType::kFloat8E4M3, DataType::kFloat8E5M2}) {
    for (const double value : {0.0, 1.0, -2.5, 448.0, 1.0 / 512}) {
      EXPECT_EQ(Decode(type, Encode(type, value)), value) << Name(type);
    }
  }
}

class PatternTest : public testing::Test {
 protected:
  static constexpr size_t kCount = 20'000;

  static std::vector<int32_t> Sum(const Pattern& pattern, int ranks) {
    std::vector<int32_t> sum(kCount);
    std::vector<int32_t> input(kCount);
    for (int rank = 0; rank < ranks; ++rank) {
      pattern.Input(rank).Fill(std::as_writable_bytes(std::span(input)));
      for (size_t i = 0; i < kCount; ++i) sum[i] += input[i];
    }
    return sum;
  }

  uint64_t Wrong(std::span<const int32_t> values, uint64_t first = 0) const {
    return pattern_.Reduced().CountWrong(std::as_bytes(values), first);
  }

  Pattern pattern_{.type = DataType::kInt32, .op = ReduceOp::kSum, .ranks = 5, .seed = 1};
};

TEST_F(PatternTest, CountsEachWrongElement) {
  std::vector<int32_t> sum = Sum(pattern_, 5);
  EXPECT_EQ(Wrong(sum), 0);
  EXPECT_EQ(Wrong(std::span(sum).subspan(9000), 9000), 0);
  ++sum.front();
  ++sum.back();
  EXPECT_EQ(Wrong(sum), 2);
}

TEST_F(PatternTest, ShowsALostContribution) { EXPECT_EQ(Wrong(Sum(pattern_, 4)), kCount); }

TEST_F(PatternTest, ShowsAMisplacedChunk) {
  const std::vector<int32_t> sum = Sum(pattern_, 5);
  EXPECT_GT(Wrong(sum, 4096), kCount / 2);
}

TEST_F(PatternTest, ShowsAStaleResult) {
  const std::vector<int32_t> sum = Sum(pattern_, 5);
  ++pattern_.seed;
  EXPECT_GT(Wrong(sum), kCount / 2);
}

}  // namespace
}  // namespace weft::bench
