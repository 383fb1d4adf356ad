#include "collnet/kernels/reference.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <random>
#include <type_traits>

namespace weft::collnet::reference {
namespace {

// A float of 16 or 8 bits.
struct SmallFloat {
  int exponent_bits;
  int fraction_bits;
  unsigned largest;  // The bits of the largest finite value.
  bool has_infinity;
  bool saturates;

  unsigned sign() const { return 1U << (exponent_bits + fraction_bits); }
  int least_exponent() const { return 2 - (1 << (exponent_bits - 1)); }

  double Decode(unsigned bits) const {
    const unsigned magnitude = bits & (sign() - 1);
    const int field = static_cast<int>(magnitude >> fraction_bits);
    const unsigned fraction = magnitude & ((1U << fraction_bits) - 1);
    double value = std::ldexp(fraction + (field > 0 ? 1U << fraction_bits : 0),
                              least_exponent() + std::max(field - 1, 0) - fraction_bits);
    if (magnitude > largest) value = has_infinity && fraction == 0 ? INFINITY : NAN;
    return (bits & sign()) != 0 ? -value : value;
  }

  unsigned Encode(double value) const {
    if (std::isnan(value)) return sign() - 1;
    const double magnitude = std::min(std::abs(value), 1e100);
    const int exponent = std::max(std::ilogb(magnitude), least_exponent());
    const double units = std::nearbyint(std::ldexp(magnitude, fraction_bits - exponent));
    const unsigned bits =
        ((exponent - least_exponent()) << fraction_bits) + static_cast<unsigned>(units);
    return std::min(bits, saturates ? largest : largest + 1) | (std::signbit(value) ? sign() : 0);
  }
};

std::optional<SmallFloat> AsSmallFloat(DataType type) {
  if (type == DataType::kFloat16) return SmallFloat{5, 10, 0x7bff, true, false};
  if (type == DataType::kBfloat16) return SmallFloat{8, 7, 0x7f7f, true, false};
  if (type == DataType::kFloat8E4M3) return SmallFloat{4, 3, 0x7e, false, true};
  if (type == DataType::kFloat8E5M2) return SmallFloat{5, 2, 0x7b, true, true};
  return std::nullopt;
}

// Calls `visit` with a zero of the type in which `type` is reduced.
template <typename Visit>
auto WithArithmetic(DataType type, Visit visit) {
  if (type == DataType::kInt8) return visit(int8_t{});
  if (type == DataType::kUint8) return visit(uint8_t{});
  if (type == DataType::kInt32) return visit(int32_t{});
  if (type == DataType::kUint32) return visit(uint32_t{});
  if (type == DataType::kInt64) return visit(int64_t{});
  if (type == DataType::kUint64) return visit(uint64_t{});
  if (type == DataType::kFloat64) return visit(double{});
  return visit(float{});
}

template <typename T>
T Load(DataType type, const std::byte* element) {
  if (const auto small = AsSmallFloat(type)) {
    unsigned bits = 0;
    std::memcpy(&bits, element, SizeOf(type));
    return static_cast<T>(small->Decode(bits));
  }
  T value;
  std::memcpy(&value, element, sizeof(value));
  return value;
}

template <typename T>
void Store(DataType type, T value, std::byte* element) {
  if (const auto small = AsSmallFloat(type)) {
    const unsigned bits = small->Encode(static_cast<double>(value));
    std::memcpy(element, &bits, SizeOf(type));
  } else {
    std::memcpy(element, &value, sizeof(value));
  }
}

template <typename T>
T Combine(ReduceOp op, T a, T b) {
  using Wrapping = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
  if (op == ReduceOp::kSum || op == ReduceOp::kAvg) {
    return static_cast<T>(static_cast<Wrapping>(a) + static_cast<Wrapping>(b));
  }
  if (op == ReduceOp::kProd) {
    return static_cast<T>(static_cast<Wrapping>(a) * static_cast<Wrapping>(b));
  }
  if (std::isnan(a)) return b;
  if (std::isnan(b)) return a;
  const bool a_is_less = a < b || (a == b && std::signbit(a));
  return a_is_less == (op == ReduceOp::kMin) ? a : b;
}

// Overwrites `level`.
template <typename T>
T ReduceElement(ReduceOp op, std::vector<T>& level) {
  for (size_t size = level.size(); size > 1; size = (size + 1) / 2) {
    for (size_t i = 0; i < size; i += 2) {
      level[i / 2] = i + 1 < size ? Combine(op, level[i], level[i + 1]) : level[i];
    }
  }
  if (op != ReduceOp::kAvg) return level[0];
  return static_cast<T>(level[0] / static_cast<decltype(+level[0])>(level.size()));
}

}  // namespace

std::vector<std::byte> Reduce(DataType type, ReduceOp op, std::span<const std::byte* const> inputs,
                              size_t count) {
  const size_t size = SizeOf(type);
  if (inputs.size() == 1) return {inputs[0], inputs[0] + count * size};
  std::vector<std::byte> result(count * size);
  WithArithmetic(type, [&]<typename T>(T) {
    std::vector<T> level(inputs.size());
    for (size_t at = 0; at < result.size(); at += size) {
      for (size_t i = 0; i < inputs.size(); ++i) level[i] = Load<T>(type, inputs[i] + at);
      Store(type, ReduceElement(op, level), &result[at]);
    }
  });
  return result;
}

std::optional<size_t> FirstDifference(DataType type, const std::byte* a, const std::byte* b,
                                      size_t count) {
  const size_t size = SizeOf(type);
  if (count == 0 || std::memcmp(a, b, count * size) == 0) return std::nullopt;
  for (size_t i = 0; i < count; ++i, a += size, b += size) {
    if (std::memcmp(a, b, size) == 0) continue;
    if (!std::isnan(Read(type, a)) || !std::isnan(Read(type, b))) return i;
  }
  return std::nullopt;
}

double Read(DataType type, const std::byte* element) {
  return WithArithmetic(type,
                        [&]<typename T>(T) { return static_cast<double>(Load<T>(type, element)); });
}

void Write(DataType type, double value, std::byte* element) {
  if (AsSmallFloat(type)) {
    Store(type, value, element);
  } else {
    WithArithmetic(type, [&]<typename T>(T) { Store(type, static_cast<T>(value), element); });
  }
}

std::vector<std::byte> RandomElements(DataType type, size_t count, uint64_t seed) {
  const bool integer = WithArithmetic(type, []<typename T>(T) { return std::is_integral_v<T>; });
  std::mt19937_64 random(seed);
  std::vector<std::byte> elements(count * SizeOf(type));
  for (size_t at = 0; at < elements.size(); at += SizeOf(type)) {
    const uint64_t bits = random();
    if (integer) {
      std::memcpy(&elements[at], &bits, SizeOf(type));
    } else {
      const double fraction = static_cast<double>(bits >> 12) * 0x1p-52;
      const double magnitude = std::ldexp(1 + fraction, static_cast<int>(bits & 3) - 2);
      Write(type, (bits & 4) != 0 ? -magnitude : magnitude, &elements[at]);
    }
  }
  return elements;
}

}  // namespace weft::collnet::reference
