#include "tools/bench/pattern.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "tools/bench/data.h"

namespace weft::bench {
namespace {

constexpr size_t kPeriod = 8191;
// Only so many ranks, a different set for each element, give other than the identity. That keeps
// sums within 15 * 8 and products within 2^6, which int8 holds.
constexpr int kAddends = 15;
constexpr int kFactors = 6;
// Of the exact values' root mean square. Rounding to int8 twice stays under a third of this.
constexpr double kStray = 0.25;
constexpr double kHugeError = 1e9;

uint64_t Mix(uint64_t bits) {
  constexpr uint64_t kOdd = 0x9e3779b97f4a7c15;
  for (int round = 0; round < 3; ++round) bits = (bits ^ (bits >> 29)) * kOdd + 1;
  return bits >> 32;
}

double InputValue(const Pattern& pattern, int rank, size_t index) {
  const uint64_t random = Mix(Mix(Mix(pattern.seed) + rank) + index);
  const double sign = !IsUnsigned(pattern.type) && (random & 8) != 0 ? -1 : 1;
  const auto turn = static_cast<int>((rank + index) % pattern.ranks);
  if (pattern.op == ReduceOp::kProd) {
    return turn < kFactors ? sign * static_cast<double>(1 + random % 2) : 1;
  }
  return turn < kAddends ? sign * static_cast<double>(1 + random % 8) : 0;
}

double Combine(ReduceOp op, double a, double b) {
  if (op == ReduceOp::kProd) return a * b;
  if (op == ReduceOp::kMax) return std::max(a, b);
  if (op == ReduceOp::kMin) return std::min(a, b);
  return a + b;
}

// A narrow float is rounded from float32, as the library promises.
uint64_t EncodeNarrow(double value, int exponent_bits, int mantissa_bits) {
  const double magnitude = std::fabs(static_cast<float>(value));
  const int least = 2 - (1 << (exponent_bits - 1));
  const int exponent = magnitude == 0 ? least : std::max(std::ilogb(magnitude), least);
  // The leading one, or a carry out of the mantissa, adds to the exponent field.
  const auto significand =
      static_cast<uint64_t>(std::nearbyint(std::ldexp(magnitude, mantissa_bits - exponent)));
  const uint64_t sign = std::signbit(value) ? uint64_t{1} << (exponent_bits + mantissa_bits) : 0;
  return sign | ((static_cast<uint64_t>(exponent - least) << mantissa_bits) + significand);
}

double DecodeNarrow(uint64_t bits, int exponent_bits, int mantissa_bits) {
  const uint64_t one = uint64_t{1} << mantissa_bits;
  const int field = static_cast<int>(bits >> mantissa_bits) & ((1 << exponent_bits) - 1);
  const int exponent = std::max(field, 1) + 1 - (1 << (exponent_bits - 1));
  const uint64_t significand = bits % one + (field == 0 ? 0 : one);
  const double magnitude = std::ldexp(static_cast<double>(significand), exponent - mantissa_bits);
  return bits >> (exponent_bits + mantissa_bits) != 0 ? -magnitude : magnitude;
}

double ValueAt(DataType type, const std::byte* element) {
  uint64_t bits = 0;
  std::memcpy(&bits, element, SizeOf(type));
  return Decode(type, bits);
}

}  // namespace

uint64_t Encode(DataType type, double value) {
  switch (type) {
    case DataType::kFloat64:
      return std::bit_cast<uint64_t>(value);
    case DataType::kFloat32:
      return std::bit_cast<uint32_t>(static_cast<float>(value));
    case DataType::kFloat16:
      return EncodeNarrow(value, 5, 10);
    case DataType::kBfloat16:
      return EncodeNarrow(value, 8, 7);
    case DataType::kFloat8E4M3:
      return EncodeNarrow(value, 4, 3);
    case DataType::kFloat8E5M2:
      return EncodeNarrow(value, 5, 2);
    default:
      return static_cast<uint64_t>(static_cast<int64_t>(value));
  }
}

double Decode(DataType type, uint64_t bits) {
  switch (type) {
    case DataType::kFloat32:
      return std::bit_cast<float>(static_cast<uint32_t>(bits));
    case DataType::kBfloat16:
      return std::bit_cast<float>(static_cast<uint32_t>(bits << 16));
    case DataType::kFloat16:
      return DecodeNarrow(bits, 5, 10);
    case DataType::kFloat8E4M3:
      return DecodeNarrow(bits, 4, 3);
    case DataType::kFloat8E5M2:
      return DecodeNarrow(bits, 5, 2);
    default:
      return std::bit_cast<double>(bits);
  }
}

Series::Series(DataType type, std::span<const uint64_t> period)
    : type_(type), element_bytes_(SizeOf(type)), period_(period.size() * element_bytes_) {
  static_assert(std::endian::native == std::endian::little);
  for (size_t i = 0; i < period.size(); ++i) {
    std::memcpy(&period_[i * element_bytes_], &period[i], element_bytes_);
  }
}

void Series::Fill(std::span<std::byte> buffer) const {
  for (size_t at = 0; at < buffer.size(); at += period_.size()) {
    std::memcpy(&buffer[at], period_.data(), std::min(period_.size(), buffer.size() - at));
  }
}

uint64_t Series::CountWrong(std::span<const std::byte> buffer, uint64_t first) const {
  uint64_t wrong = 0;
  for (size_t phase = first * element_bytes_ % period_.size(); !buffer.empty(); phase = 0) {
    const size_t bytes = std::min(period_.size() - phase, buffer.size());
    if (std::memcmp(buffer.data(), &period_[phase], bytes) != 0) {
      for (size_t at = 0; at < bytes; at += element_bytes_) {
        if (std::memcmp(&buffer[at], &period_[phase + at], element_bytes_) != 0) ++wrong;
      }
    }
    buffer = buffer.subspan(bytes);
  }
  return wrong;
}

Distance Series::DistanceTo(std::span<const std::byte> buffer, uint64_t first) const {
  std::vector<double> exact(period_.size() / element_bytes_);
  double period_squares = 0;
  for (size_t i = 0; i < exact.size(); ++i) {
    exact[i] = ValueAt(type_, &period_[i * element_bytes_]);
    period_squares += exact[i] * exact[i];
  }
  const double limit = kStray * std::sqrt(period_squares / static_cast<double>(exact.size()));

  Distance distance;
  double squares = 0;
  double error_squares = 0;
  size_t phase = first % exact.size();
  for (size_t at = 0; at < buffer.size(); at += element_bytes_) {
    const double error = ValueAt(type_, &buffer[at]) - exact[phase];
    if (std::isnan(error) || std::fabs(error) > limit) ++distance.strays;
    squares += exact[phase] * exact[phase];
    error_squares += error * error;
    if (++phase == exact.size()) phase = 0;
  }
  // Unlike std::min, this takes the number over a NaN.
  if (error_squares != 0)
    distance.error = std::fmin(std::sqrt(error_squares / squares), kHugeError);
  return distance;
}

Series Pattern::Input(int rank) const {
  std::vector<uint64_t> bits(kPeriod);
  for (size_t i = 0; i < kPeriod; ++i) bits[i] = Encode(type, InputValue(*this, rank, i));
  return {type, bits};
}

Series Pattern::Reduced() const {
  std::vector<uint64_t> bits(kPeriod);
  for (size_t i = 0; i < kPeriod; ++i) {
    double value = InputValue(*this, 0, i);
    for (int rank = 1; rank < ranks; ++rank) value = Combine(op, value, InputValue(*this, rank, i));
    bits[i] = Encode(type, op == ReduceOp::kAvg ? value / ranks : value);
  }
  return {type, bits};
}

}  // namespace weft::bench
