#include "tools/bench/samples.h"

#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "base/signature.h"

namespace weft::bench {
namespace {

constexpr size_t kPeriod = 65521;

// SplitMix64.
uint64_t Mix(uint64_t bits) {
  bits += 0x9e3779b97f4a7c15;
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return bits ^ (bits >> 31);
}

uint64_t RandomBits(const Pattern& pattern, int rank, size_t index) {
  return Mix(Mix(Mix(pattern.seed) + rank) + index);
}

// Types with few exponent bits hold gradients only after loss scaling. Neither figure is a power of
// two, so that values fill their mantissas.
double Deviation(DataType type) {
  return SizeOf(type) == 1 || type == DataType::kFloat16 ? 1.1 : 1e-3;
}

// The sum of twelve uniform values is close to normal, with a variance of one.
double BellValue(Data data, const Pattern& pattern, int rank, size_t index) {
  uint64_t bits = RandomBits(pattern, rank, index);
  uint64_t sum = 0;
  for (int word = 0; word < 3; ++word, bits = Mix(bits)) {
    for (int shift = 0; shift < 64; shift += 16) sum += (bits >> shift) & 0xffff;
  }
  const double value = (static_cast<double>(sum) / 0xffff - 6) * Deviation(pattern.type);
  const DataType stored = data == Data::kAutocast ? DataType::kBfloat16 : pattern.type;
  return Decode(stored, Encode(stored, value));
}

// Extends an integer of `type` to 64 bits.
uint64_t Widen(DataType type, uint64_t bits) {
  const size_t spare = 64 - 8 * SizeOf(type);
  bits <<= spare;
  return IsUnsigned(type) ? bits >> spare
                          : static_cast<uint64_t>(static_cast<int64_t>(bits) >> spare);
}

uint64_t Combine(const Pattern& pattern, uint64_t a, uint64_t b) {
  if (pattern.op == ReduceOp::kMax || pattern.op == ReduceOp::kMin) {
    const bool less =
        IsUnsigned(pattern.type) ? a < b : static_cast<int64_t>(a) < static_cast<int64_t>(b);
    return less == (pattern.op == ReduceOp::kMin) ? a : b;
  }
  return Widen(pattern.type, pattern.op == ReduceOp::kProd ? a * b : a + b);
}

double Combine(const Pattern& pattern, double a, double b) {
  if (pattern.op == ReduceOp::kMax || pattern.op == ReduceOp::kMin) {
    const bool less = a < b || (a == b && std::signbit(a));
    return less == (pattern.op == ReduceOp::kMin) ? a : b;
  }
  return pattern.type == DataType::kFloat64 ? a + b : static_cast<float>(a + b);
}

// Reduces the values of the ranks from `first` up to `end` as a pairwise tree.
template <typename ValueOf>
auto Tree(const Pattern& pattern, const ValueOf& value_of, int first, int end)
    -> decltype(value_of(0)) {
  if (end - first == 1) return value_of(first);
  const int middle =
      first + static_cast<int>(std::bit_floor(static_cast<unsigned>(end - first - 1)));
  return Combine(pattern, Tree(pattern, value_of, first, middle),
                 Tree(pattern, value_of, middle, end));
}

uint64_t ReducedInteger(const Pattern& pattern, size_t index) {
  const auto value_of = [&](int rank) {
    return Widen(pattern.type, RandomBits(pattern, rank, index));
  };
  const uint64_t result = Tree(pattern, value_of, 0, pattern.ranks);
  if (pattern.op != ReduceOp::kAvg) return result;
  if (IsUnsigned(pattern.type)) return result / pattern.ranks;
  return static_cast<uint64_t>(static_cast<int64_t>(result) / pattern.ranks);
}

uint64_t ReducedFloat(Data data, const Pattern& pattern, size_t index) {
  const auto value_of = [&](int rank) { return BellValue(data, pattern, rank, index); };
  const double result = Tree(pattern, value_of, 0, pattern.ranks);
  return Encode(pattern.type, pattern.op == ReduceOp::kAvg ? result / pattern.ranks : result);
}

}  // namespace

Series Input(Data data, const Pattern& pattern, int rank) {
  if (data == Data::kPattern) return pattern.Input(rank);
  std::vector<uint64_t> bits(kPeriod);
  for (size_t i = 0; i < kPeriod; ++i) {
    bits[i] = data == Data::kRandom ? RandomBits(pattern, rank, i)
                                    : Encode(pattern.type, BellValue(data, pattern, rank, i));
  }
  return {pattern.type, bits};
}

Series Reduced(Data data, const Pattern& pattern) {
  if (data == Data::kPattern) return pattern.Reduced();
  std::vector<uint64_t> bits(kPeriod);
  for (size_t i = 0; i < kPeriod; ++i) {
    bits[i] = data == Data::kRandom ? ReducedInteger(pattern, i) : ReducedFloat(data, pattern, i);
  }
  return {pattern.type, bits};
}

}  // namespace weft::bench
