#include "collnet/codec/codec.h"

#include <xmmintrin.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <optional>
#include <random>
#include <vector>

#include "base/testing/golden.h"
#include "collnet/codec/samples.h"
#include "collnet/kernels/reference.h"
#include "gtest/gtest.h"
#include "hwy/targets.h"

namespace weft::collnet {
namespace {

using Bytes = std::vector<std::byte>;
using enum DataType;

// Buffers are of the exact size, so that a sanitizer sees any excess.
Bytes Encoded(Codec codec, DataType type, std::span<const std::byte> data) {
  const bool int8 = codec == Codec::kInt8;
  Bytes room(int8 ? Int8Bytes(type, data.size()) : data.size());
  const size_t size =
      int8 ? EncodeInt8(type, data, room.data()) : EncodeLossless(type, data, room.data());
  return {room.begin(), room.begin() + static_cast<ptrdiff_t>(size)};
}

std::optional<Bytes> Decoded(Codec codec, DataType type, const Bytes& payload, size_t bytes) {
  Decoder decoder;
  Bytes data(bytes);
  if (!decoder.Open(codec, type, payload, bytes) || !decoder.Read(data)) return std::nullopt;
  return data;
}

double Ratio(DataType type, const Bytes& data) {
  return static_cast<double>(data.size()) /
         static_cast<double>(Encoded(Codec::kLossless, type, data).size());
}

// Gradients with stretches of zeros, of any bits, and of a few odd bytes. It needs no libm.
Bytes Patchwork(std::mt19937_64& random, size_t width) {
  Bytes data(width * 2048 + random() % 9000);
  for (size_t i = 0; i < data.size(); ++i)
    data[i] = static_cast<std::byte>(i % width == width - 1 ? 0x3c + random() % 3 : random());
  for (size_t at = width * 2048 * (random() % 2); at < data.size();) {
    const size_t end = std::min(data.size(), at + 1 + random() % 900);
    const uint64_t kind = random() % 7;
    const uint64_t rarity = 1 + random() % 40;
    for (; at < end; ++at) {
      if (kind == 0 || (kind == 1 && at % 4 < 2) || (kind == 2 && at / width % rarity != 0))
        data[at] = {};
      if (kind == 3 && random() % rarity == 0) data[at] = static_cast<std::byte>(random());
      if (kind == 4 && random() % rarity == 0) data[at] = std::byte{0xff};
    }
  }
  return data;
}

// The parameter is an instruction set.
class CodecTest : public testing::TestWithParam<int64_t> {
 protected:
  void SetUp() override {
    if ((hwy::SupportedTargets() & GetParam()) == 0) GTEST_SKIP() << "this CPU lacks it";
    hwy::SetSupportedTargetsForTest(GetParam());
  }
  void TearDown() override { hwy::SetSupportedTargetsForTest(0); }
};

INSTANTIATE_TEST_SUITE_P(, CodecTest, testing::Values(HWY_SSE2, HWY_AVX2, HWY_AVX3),
                         [](const auto& info) { return hwy::TargetName(info.param); });

TEST_P(CodecTest, AnyBytesComeBackAtAnyLengthAndAlignment) {
  int shrunk = 0;
  for (uint64_t seed = 0; seed < 400; ++seed) {
    std::mt19937_64 random(seed);
    const DataType type = seed % 2 == 0 ? kBfloat16 : kFloat32;
    const size_t skew = seed % 5 * SizeOf(type) + (seed % 7 == 0 ? 1 : 0);
    const Bytes whole = Patchwork(random, SizeOf(type));
    const auto data = std::span(whole).subspan(skew);
    const Bytes payload = Encoded(Codec::kLossless, type, data);
    if (payload.empty()) continue;
    ++shrunk;
    ASSERT_LT(payload.size(), data.size());
    ASSERT_EQ(Decoded(Codec::kLossless, type, payload, data.size()),
              Bytes(data.begin(), data.end()))
        << seed;
  }
  EXPECT_GT(shrunk, 300);
}

TEST_P(CodecTest, EveryBitPatternOfAHalfComesBack) {
  for (const DataType type : {kBfloat16, kFloat32}) {
    Bytes data(SizeOf(type) << 16);
    for (uint32_t bits = 0; bits < 1 << 16; ++bits) {
      for (size_t half = 0; half < SizeOf(type); half += 2)
        std::memcpy(&data[bits * SizeOf(type) + half], &bits, 2);
    }
    EXPECT_EQ(Decoded(Codec::kLossless, type, Encoded(Codec::kLossless, type, data), data.size()),
              data);
  }
}

TEST_P(CodecTest, GradientsShrinkZerosAllButVanishAndNoiseIsLeftAlone) {
  constexpr size_t kCount = 1 << 15;
  EXPECT_GT(Ratio(kBfloat16, Gradients(kBfloat16, kCount, 1)), 1.4);
  EXPECT_GT(Ratio(kFloat32, Gradients(kFloat32, kCount, 1)), 1.16);
  EXPECT_GT(Ratio(kFloat32, Gradients(kFloat32, kCount, 1, /*autocast=*/true)), 2.8);
  EXPECT_GT(Ratio(kFloat32, Bytes(kCount)), 400);
  for (const DataType type : {kUint8, kInt32, kInt64})
    EXPECT_TRUE(
        Encoded(Codec::kLossless, type, reference::RandomElements(type, kCount, 1)).empty());
}

TEST_P(CodecTest, PayloadsAreTheSameOnEveryCpuAndInEveryRelease) {
  golden::Checksum sum;
  std::mt19937_64 random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp)
  for (int round = 0; round < 60; ++round) {
    const DataType type = std::array{kFloat16, kBfloat16, kFloat32}[round % 3];
    Bytes data = Patchwork(random, SizeOf(type));
    for (const std::byte byte : Encoded(Codec::kLossless, type, data)) sum.Add(byte);
    data.resize(data.size() / 4 * 4);
    for (const std::byte byte : Encoded(Codec::kInt8, type, data)) sum.Add(byte);
    RoundToInt8(type, data, data.data());
    for (const std::byte byte : data) sum.Add(byte);
  }
  EXPECT_EQ(sum.value(), 2477876868383155901U);
}

TEST_P(CodecTest, Int8IsTheNearestLevelOfEachBlock) {
  for (const DataType type : {kFloat16, kBfloat16, kFloat32}) {
    for (const size_t count : {1, 127, 128, 129, 5000}) {
      const Bytes data = Gradients(type, count, count);
      const auto value = [&](size_t i) {
        return static_cast<float>(reference::Read(type, &data[i * SizeOf(type)]));
      };
      Bytes expected(data.size());
      for (size_t first = 0; first < count; first += 128) {
        const size_t end = std::min(count, first + 128);
        float scale = 0;
        for (size_t i = first; i < end; ++i) scale = std::max(scale, std::abs(value(i)) / 127);
        for (size_t i = first; i < end; ++i)
          reference::Write(type, static_cast<float>(std::lrint(value(i) / scale)) * scale,
                           &expected[i * SizeOf(type)]);
      }
      EXPECT_EQ(Decoded(Codec::kInt8, type, Encoded(Codec::kInt8, type, data), data.size()),
                expected);
      Bytes rounded = data;
      RoundToInt8(type, rounded, rounded.data());
      EXPECT_EQ(rounded, expected);
    }
  }
}

TEST_P(CodecTest, Int8KeepsNanAndInfinityAndMakesNone) {
  using Limits = std::numeric_limits<float>;
  for (const auto& [type, largest] :
       {std::pair(kFloat16, 65504.0F), {kBfloat16, 0x1.fep127F}, {kFloat32, Limits::max()}}) {
    for (const std::vector<float>& values : std::vector<std::vector<float>>{
             {Limits::quiet_NaN(), 1, -1, Limits::infinity(), 0.5, -Limits::infinity(), 0},
             {Limits::infinity(), 0},
             {largest, -largest},
             {largest, Limits::quiet_NaN(), -largest},
             {0, 0}}) {
      Bytes data(values.size() * SizeOf(type));
      for (size_t i = 0; i < values.size(); ++i)
        reference::Write(type, values[i], &data[i * SizeOf(type)]);
      RoundToInt8(type, data, data.data());
      for (size_t i = 0; i < values.size(); ++i) {
        const double got = reference::Read(type, &data[i * SizeOf(type)]);
        if (std::isfinite(values[i])) {
          EXPECT_NEAR(got, values[i], 0.01 * std::abs(values[i]));
        } else {
          EXPECT_TRUE(got == values[i] || (std::isnan(got) && std::isnan(values[i]))) << got;
        }
      }
    }
  }
}

TEST_P(CodecTest, Int8IgnoresTheCallersFloatMode) {
  std::vector<float> values(300);
  for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<float>(i) * 3e-41F;
  const auto data = std::as_bytes(std::span(values));
  const Bytes usual = Encoded(Codec::kInt8, kFloat32, data);
  const unsigned mode = _mm_getcsr();
  _mm_setcsr(mode | _MM_ROUND_UP | _MM_FLUSH_ZERO_ON | 0x40);
  const Bytes odd = Encoded(Codec::kInt8, kFloat32, data);
  _mm_setcsr(mode);
  EXPECT_EQ(odd, usual);
}

TEST_P(CodecTest, ReadingInTilesGivesTheSameBytes) {
  const Bytes data = Gradients(kBfloat16, 5001, 1);
  for (const Codec codec : {Codec::kLossless, Codec::kInt8}) {
    const Bytes payload = Encoded(codec, kBfloat16, data);
    Decoder decoder;
    ASSERT_TRUE(decoder.Open(codec, kBfloat16, payload, data.size()));
    Bytes tile(2 * kBlockBytes);
    Bytes read;
    while (read.size() < data.size()) {
      const auto part = decoder.From(read.size(), tile);
      ASSERT_FALSE(part.empty());
      read.insert(read.end(), part.begin(),
                  part.begin() + std::min<ptrdiff_t>(std::ssize(part), 300));
    }
    EXPECT_EQ(read, Decoded(codec, kBfloat16, payload, data.size()));
  }
}

TEST_P(CodecTest, APayloadOfTheWrongLengthIsRefusedAndADamagedOneStaysInBounds) {
  std::mt19937_64 random(2);  // NOLINT(cert-msc32-c,cert-msc51-cpp)
  const Bytes data = Gradients(kFloat32, 700, 1, /*autocast=*/true);
  for (const Codec codec : {Codec::kLossless, Codec::kInt8}) {
    const Bytes payload = Encoded(codec, kFloat32, data);
    for (size_t size = 0; size < payload.size() + 3; ++size) {
      Bytes other = payload;
      other.resize(size);
      other.shrink_to_fit();
      EXPECT_EQ(Decoded(codec, kFloat32, other, data.size()).has_value(), size == payload.size());
    }
    EXPECT_FALSE(Decoded(codec, kFloat32, payload, data.size() + 4).has_value());
    EXPECT_FALSE(Decoded(static_cast<Codec>(3), kFloat32, payload, data.size()).has_value());
    int refused = 0;
    for (int round = 0; round < 3000; ++round) {
      Bytes damaged = payload;
      damaged[random() % damaged.size()] = static_cast<std::byte>(random());
      refused += static_cast<int>(!Decoded(codec, kFloat32, damaged, data.size()).has_value());
    }
    EXPECT_GT(refused, 0);
  }
  EXPECT_FALSE(Decoded(Codec::kInt8, kInt32, Encoded(Codec::kInt8, kFloat32, data), data.size())
                   .has_value());
}

}  // namespace
}  // namespace weft::collnet
