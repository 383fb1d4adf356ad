#include "collnet/kernels/reduce.h"

#include <xmmintrin.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <random>
#include <vector>

#include "collnet/kernels/reference.h"
#include "gtest/gtest.h"
#include "hwy/targets.h"

namespace weft::collnet {
namespace {

using enum DataType;
using enum ReduceOp;
using Bytes = std::vector<std::byte>;

constexpr std::array kFloats = {kFloat16, kFloat32, kFloat64, kBfloat16, kFloat8E4M3, kFloat8E5M2};
constexpr std::array kOps = {kSum, kProd, kMax, kMin, kAvg};

std::vector<const std::byte*> Pointers(const std::vector<Bytes>& buffers) {
  std::vector<const std::byte*> pointers;
  pointers.reserve(buffers.size());
  for (const Bytes& buffer : buffers) pointers.push_back(buffer.data());
  return pointers;
}

std::vector<Bytes> RandomInputs(DataType type, size_t inputs, size_t count) {
  std::vector<Bytes> buffers(inputs);
  for (size_t i = 0; i < inputs; ++i) buffers[i] = reference::RandomElements(type, count, i);
  return buffers;
}

Bytes Reduced(DataType type, ReduceOp op, const std::vector<Bytes>& inputs) {
  Bytes result(inputs[0].size());
  Reduce(type, op, Pointers(inputs), std::array{result.data()}, result.size() / SizeOf(type));
  return result;
}

testing::AssertionResult Matches(DataType type, ReduceOp op, const std::vector<Bytes>& inputs,
                                 const std::byte* actual) {
  const size_t count = inputs[0].size() / SizeOf(type);
  const Bytes expected = reference::Reduce(type, op, Pointers(inputs), count);
  const auto wrong = reference::FirstDifference(type, actual, expected.data(), count);
  if (!wrong) return testing::AssertionSuccess();
  const size_t at = *wrong * SizeOf(type);
  return testing::AssertionFailure()
         << Name(op) << " of " << inputs.size() << " x " << count << " " << Name(type)
         << ": element " << *wrong << " is " << reference::Read(type, actual + at) << ", not "
         << reference::Read(type, &expected[at]);
}

void CheckEveryOp(DataType type, const std::vector<Bytes>& inputs) {
  for (const ReduceOp op : kOps) {
    EXPECT_TRUE(Matches(type, op, inputs, Reduced(type, op, inputs).data()));
  }
}

void ForEachType(const auto& body) {
  for (int type = 0; type < kDataTypes; ++type) body(static_cast<DataType>(type));
}

// Reduces one element from each input.
double Scalar(DataType type, ReduceOp op, const std::vector<double>& values) {
  std::vector<Bytes> inputs(values.size(), Bytes(SizeOf(type)));
  for (size_t i = 0; i < values.size(); ++i) reference::Write(type, values[i], inputs[i].data());
  return reference::Read(type, Reduced(type, op, inputs).data());
}

class ReduceTest : public testing::TestWithParam<int64_t> {
 protected:
  void SetUp() override {
    if ((hwy::SupportedTargets() & GetParam()) == 0) {
      GTEST_SKIP() << "this CPU lacks " << hwy::TargetName(GetParam());
    }
    hwy::SetSupportedTargetsForTest(GetParam());
  }
  void TearDown() override { hwy::SetSupportedTargetsForTest(0); }
};

INSTANTIATE_TEST_SUITE_P(Targets, ReduceTest, testing::Values(HWY_SSE2, HWY_AVX2, HWY_AVX3),
                         [](const auto& target) { return hwy::TargetName(target.param); });

TEST_P(ReduceTest, KeepsTheTreeOrderForAnyNumberOfInputs) {
  ForEachType([](DataType type) {
    for (size_t inputs = 1; inputs <= 33; ++inputs) {
      CheckEveryOp(type, RandomInputs(type, inputs, 261));
    }
    for (const size_t inputs : {63, 64, 65, 73, 128, 256, 512, 513, 2047, 2048}) {
      CheckEveryOp(type, RandomInputs(type, inputs, 35));
    }
    CheckEveryOp(type, RandomInputs(type, 11, 5000));  // Several tiles.
  });
}

TEST_P(ReduceTest, SubtreesThatWereSummedElsewhereGiveTheSameBits) {
  const std::vector<std::vector<Subtree>> cuts = {{{0, 4}, {4, 4}, {8, 3}},
                                                  {{0, 2}, {2, 1}, {3, 1}, {4, 2}},
                                                  {{0, 1}, {1, 1}, {2, 1}},
                                                  {{0, 16}, {16, 2}, {18, 2}, {20, 1}}};
  SubtreeReducer reducer;
  ForEachType([&](DataType type) {
    for (const ReduceOp op : kOps) {
      for (const std::vector<Subtree>& cut : cuts) {
        for (const size_t count : {3, 2309}) {
          const std::vector<Bytes> inputs =
              RandomInputs(type, cut.back().first + cut.back().size, count);
          const std::vector<const std::byte*> pointers = Pointers(inputs);
          std::vector<Bytes> partials(cut.size(), Bytes(count * SizeOf(PartialType(type, op))));
          std::vector<SubtreeValue> values;
          for (const Subtree subtree : cut) {
            std::byte* const partial = partials[values.size()].data();
            ReduceToPartial(type, op, std::span(pointers).subspan(subtree.first, subtree.size),
                            partial, count);
            values.push_back({subtree, subtree.size == 1 ? pointers[subtree.first] : partial});
          }
          Bytes result(inputs[0].size());
          reducer.Reduce(type, op, values, std::array{result.data()}, count);
          EXPECT_TRUE(Matches(type, op, inputs, result.data()));
        }
      }
    }
  });
}

// They cross between CPUs whose vectors differ in length.
TEST_P(ReduceTest, APartialHasItsValuesInOrder) {
  for (const DataType type : {kFloat16, kBfloat16, kFloat8E4M3, kFloat8E5M2}) {
    const std::vector<Bytes> inputs = RandomInputs(type, 1, 700);
    std::vector<float> partial(700);
    ReduceToPartial(type, kSum, Pointers(inputs), reinterpret_cast<std::byte*>(partial.data()),
                    partial.size());
    for (size_t i = 0; i < partial.size(); ++i)
      ASSERT_EQ(partial[i], reference::Read(type, &inputs[0][i * SizeOf(type)]))
          << Name(type) << " " << i;
  }
}

TEST_P(ReduceTest, WritesExactlyItsOutputsAtAnyAlignment) {
  constexpr std::byte kGuard{0xa5};
  std::mt19937 random(1);
  ForEachType([&](DataType type) {
    for (size_t round = 0; round < 330; ++round) {
      const size_t count = round < 300 ? round : 4096 + random() % 300;
      const size_t bytes = count * SizeOf(type);
      const std::vector<Bytes> inputs = RandomInputs(type, 1 + random() % 10, count);
      // The last input is also the first of three outputs.
      std::vector<Bytes> storage(inputs.size() + 2, Bytes(bytes + 128, kGuard));
      std::vector<std::byte*> starts(storage.size());
      for (size_t i = 0; i < storage.size(); ++i) {
        starts[i] = &storage[i][round % 2 == 0 ? random() % 64 : random() % 8 * 8];
        if (i < inputs.size()) std::ranges::copy(inputs[i], starts[i]);
      }
      const ReduceOp op = kOps[random() % kOps.size()];
      Reduce(type, op, std::span(starts).first(inputs.size()), std::span(starts).last(3), count,
             round % 3 == 0 ? Stores::kCached : Stores::kNonTemporal);
      for (size_t i = inputs.size() - 1; i < storage.size(); ++i) {
        ASSERT_TRUE(Matches(type, op, inputs, starts[i]));
        std::fill_n(starts[i], bytes, kGuard);
        ASSERT_EQ(std::ranges::count(storage[i], kGuard), std::ssize(storage[i]));
      }
    }
  });
}

TEST_P(ReduceTest, EveryPairOfBytesAndEverySixteenBitFloat) {
  for (const DataType type : {kInt8, kUint8, kFloat8E4M3, kFloat8E5M2}) {
    std::vector<Bytes> inputs(2);
    for (int pair = 0; pair < 65536; ++pair) {
      inputs[0].push_back(static_cast<std::byte>(pair));
      inputs[1].push_back(static_cast<std::byte>(pair >> 8));
    }
    CheckEveryOp(type, inputs);
  }
  for (const DataType type : {kFloat16, kBfloat16}) {
    // Against itself, its neighbour, its negative and a far value.
    for (const int flipped : {0, 1, 0x8000, 0x15a3, 0x7fff}) {
      std::vector<Bytes> inputs(2, Bytes(size_t{2} * 65536));
      for (size_t bits = 0; bits < 65536; ++bits) {
        const size_t other = bits ^ flipped;
        std::memcpy(&inputs[0][2 * bits], &bits, 2);
        std::memcpy(&inputs[1][2 * bits], &other, 2);
      }
      CheckEveryOp(type, inputs);
    }
  }
}

TEST_P(ReduceTest, ArbitraryBits) {
  for (const DataType type : kFloats) {
    for (const size_t inputs : {3, 9}) CheckEveryOp(type, RandomInputs(kUint8, inputs, 32768));
  }
}

TEST_P(ReduceTest, RoundsOnce) {
  for (size_t place = 0; place < 5; ++place) {
    std::vector<double> values(5, 1);
    values[place] = 256;
    EXPECT_EQ(Scalar(kBfloat16, kSum, values), 260);
  }
  EXPECT_EQ(Scalar(kBfloat16, kSum, {256, 1}), 256);
  EXPECT_EQ(Scalar(kBfloat16, kSum, {256, 3}), 260);
  EXPECT_EQ(Scalar(kFloat16, kAvg, {65504, 65504}), 65504);
  // Left to right this would be 1.
  EXPECT_EQ(Scalar(kFloat32, kSum, {1, 0x1p-24, 0x1p-24, 0x1p-24}), 1 + 0x1p-23);
}

TEST_P(ReduceTest, OnlyEightBitFloatsSaturate) {
  EXPECT_EQ(Scalar(kFloat8E4M3, kSum, {448, 448}), 448);
  EXPECT_EQ(Scalar(kFloat8E5M2, kProd, {-57344, 2}), -57344);
  EXPECT_EQ(Scalar(kFloat16, kSum, {65504, 16}), INFINITY);
  EXPECT_EQ(Scalar(kBfloat16, kProd, {0x1p127, -2}), -INFINITY);
}

TEST_P(ReduceTest, IntegersWrapAndTruncate) {
  EXPECT_EQ(Scalar(kInt8, kSum, {127, 1}), -128);
  EXPECT_EQ(Scalar(kUint8, kAvg, {200, 100}), 22);
  EXPECT_EQ(Scalar(kInt32, kAvg, {-3, -4}), -3);
  EXPECT_EQ(Scalar(kInt64, kAvg, {-3, -4}), -3);
}

TEST_P(ReduceTest, MinAndMaxSkipNansAndOrderZeros) {
  for (const DataType type : kFloats) {
    for (const ReduceOp op : {kMin, kMax}) {
      EXPECT_EQ(Scalar(type, op, {NAN, 2, NAN}), 2);
      EXPECT_TRUE(std::isnan(Scalar(type, op, {NAN, NAN})));
      EXPECT_EQ(std::signbit(Scalar(type, op, {0.0, -0.0})), op == kMin);
      EXPECT_EQ(std::signbit(Scalar(type, op, {-0.0, 0.0})), op == kMin);
    }
  }
}

TEST_P(ReduceTest, IgnoresAndRestoresTheCallersFloatMode) {
  // Flush subnormals on the way in (0x40) and out, round up, and trap on every exception.
  constexpr unsigned kHostile = 0x40 | _MM_FLUSH_ZERO_ON | _MM_ROUND_UP;
  const std::vector<Bytes> inputs = RandomInputs(kUint8, 3, 32768);
  for (const DataType type : kFloats) {
    for (const ReduceOp op : kOps) {
      const unsigned normal = _mm_getcsr();
      _mm_setcsr(kHostile);
      const Bytes result = Reduced(type, op, inputs);
      const unsigned after = _mm_getcsr();
      _mm_setcsr(normal);
      EXPECT_EQ(after, kHostile);
      EXPECT_TRUE(Matches(type, op, inputs, result.data()));
    }
  }
}

}  // namespace
}  // namespace weft::collnet
