#include "tools/bench/samples.h"

#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <span>
#include <vector>

#include "gtest/gtest.h"

namespace weft::bench {
namespace {

constexpr size_t kCount = 70'000;
constexpr Pattern kFloats{.type = DataType::kFloat32, .op = ReduceOp::kSum, .ranks = 5, .seed = 1};

template <typename T>
std::vector<T> Values(const Series& series) {
  std::vector<T> values(kCount);
  series.Fill(std::as_writable_bytes(std::span(values)));
  return values;
}

std::vector<float> Bell(int rank) { return Values<float>(Input(Data::kBell, kFloats, rank)); }

double MeanProduct(const std::vector<float>& a, const std::vector<float>& b) {
  double sum = 0;
  for (size_t i = 0; i < kCount; ++i) sum += static_cast<double>(a[i]) * b[i];
  return sum / kCount;
}

TEST(SamplesTest, RanksHaveIndependentValuesOfAGradientsSize) {
  EXPECT_NEAR(std::sqrt(MeanProduct(Bell(0), Bell(0))), 1e-3, 2e-5);
  EXPECT_NEAR(MeanProduct(Bell(0), Bell(1)), 0, 2e-8);
}

TEST(SamplesTest, AutocastIsWidenedBfloat16) {
  uint32_t any = 0;
  for (const float value : Values<float>(Input(Data::kAutocast, kFloats, 0))) {
    any |= std::bit_cast<uint32_t>(value);
  }
  EXPECT_EQ(any & 0x1ffff, 0x10000);
}

TEST(SamplesTest, OnlyThePromisedOrderIsRight) {
  std::vector<std::vector<float>> in;
  for (int rank = 0; rank < kFloats.ranks; ++rank) in.push_back(Bell(rank));
  std::vector<float> tree(kCount);
  std::vector<float> chain(kCount);
  for (size_t i = 0; i < kCount; ++i) {
    tree[i] = ((in[0][i] + in[1][i]) + (in[2][i] + in[3][i])) + in[4][i];
    chain[i] = in[0][i] + in[1][i] + in[2][i] + in[3][i] + in[4][i];
  }
  const Series sum = Reduced(Data::kBell, kFloats);
  EXPECT_EQ(sum.CountWrong(std::as_bytes(std::span(tree))), 0);
  EXPECT_GT(sum.CountWrong(std::as_bytes(std::span(chain))), kCount / 10);
}

TEST(SamplesTest, AnAverageOfIntegersWrapsAndTruncates) {
  const Pattern pattern{.type = DataType::kInt8, .op = ReduceOp::kAvg, .ranks = 2, .seed = 1};
  const auto a = Values<int8_t>(Input(Data::kRandom, pattern, 0));
  const auto b = Values<int8_t>(Input(Data::kRandom, pattern, 1));
  std::vector<int8_t> mean(kCount);
  for (size_t i = 0; i < kCount; ++i) {
    mean[i] = static_cast<int8_t>(static_cast<int8_t>(a[i] + b[i]) / 2);
  }
  EXPECT_EQ(Values<int8_t>(Reduced(Data::kRandom, pattern)), mean);
}

TEST(SamplesTest, MeasuresAnErrorAndFindsStrayValues) {
  const Series sum = Reduced(Data::kBell, kFloats);
  std::vector<float> values = Values<float>(sum);
  for (float& value : values) value *= 1.01F;
  const Distance near = sum.DistanceTo(std::as_bytes(std::span(values).subspan(9000)), 9000);
  EXPECT_NEAR(near.error, 0.01, 1e-5);
  EXPECT_EQ(near.strays, 0);

  values[7] += 0.002F;
  values[8] = std::numeric_limits<float>::quiet_NaN();
  const Distance far = sum.DistanceTo(std::as_bytes(std::span(values)));
  EXPECT_EQ(far.strays, 2);
  EXPECT_TRUE(std::isfinite(far.error));
  EXPECT_GT(far.error, 1);
}

}  // namespace
}  // namespace weft::bench
