#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <type_traits>

#include "collnet/codec/blocks.h"
#include "collnet/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "collnet/codec/int8_blocks.cc"
#include "hwy/foreach_target.h"
// The rest is compiled once for each instruction set.
#include "collnet/kernels/formats-inl.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace weft::collnet::kernels::HWY_NAMESPACE {
namespace {

using blocks::kScaleBytes;
using blocks::kValues;

using Floats = std::array<float, kValues>;
constexpr size_t kLanes = kVectorBytes / sizeof(float);
constexpr int32_t kInfinityBits = 0x7f800000;
constexpr float kRange = 127;
// In a marked block.
constexpr float kMarkedRange = 126;
constexpr auto kNan = std::byte{0x80};
constexpr auto kMinusInfinity = std::byte{0x81};
constexpr auto kInfinity = std::byte{0x7f};

// Unlike Bfloat16 it keeps the values in order, whatever a vector's length.
struct OrderedBfloat16 {
  static constexpr size_t kVectors = 2;

  static HWY_INLINE Step<float> Load(const std::byte* from) {
    const auto first = LoadVector<uint16_t>(from, 0);
    const auto second = LoadVector<uint16_t>(from, 1);
    const Tag<uint32_t> wide;
    return {Raise(hn::PromoteLowerTo(wide, first)), Raise(hn::PromoteUpperTo(wide, first)),
            Raise(hn::PromoteLowerTo(wide, second)), Raise(hn::PromoteUpperTo(wide, second))};
  }
  static HWY_INLINE void Store(const Step<float>& step, const auto& put) {
    put(Narrow(step.a, step.b), Narrow(step.c, step.d));
  }

 private:
  static HWY_INLINE Vec<float> Raise(Vec<uint32_t> bits) {
    return As<float>(hn::ShiftLeft<16>(bits));
  }
  static HWY_INLINE Vec<uint16_t> Narrow(Vec<float> lower, Vec<float> upper) {
    return hn::ConcatOdd(Tag<uint16_t>(), As<uint16_t>(Bfloat16::Round(upper)),
                         As<uint16_t>(Bfloat16::Round(lower)));
  }
};

struct PutAt {
  std::byte* start;

  HWY_INLINE void operator()(auto... vectors) const {
    auto* to = reinterpret_cast<uint8_t*>(start);
    ((hn::StoreU(As<uint8_t>(vectors), Tag<uint8_t>(), to), to += kVectorBytes), ...);
  }
};

HWY_INLINE std::byte* BytesAt(Floats& values, size_t index) {
  return reinterpret_cast<std::byte*>(&values[index]);
}

// As bits, so that a NaN is larger than infinity.
HWY_INLINE int32_t LargestMagnitude(const Floats& values) {
  auto most = Splat<int32_t>(0);
  for (size_t i = 0; i < kValues; i += kLanes)
    most = hn::Max(most, As<int32_t>(hn::Abs(hn::LoadU(Tag<float>(), &values[i]))));
  return hn::ReduceMax(Tag<int32_t>(), most);
}

HWY_INLINE Vec<int32_t> Level(Vec<float> value, Vec<float> scale, Vec<float> range) {
  // A subnormal scale is coarse, and may leave a value beyond the range.
  return hn::NearestInt(hn::Clamp(hn::Div(value, scale), hn::Neg(range), range));
}

// Returns the scale. The values are finite.
HWY_INLINE float Quantize(Floats& values, int32_t largest, float range, std::byte* out) {
  float scale = std::bit_cast<float>(largest) / range;
  if (std::isinf(scale * range)) scale = std::nextafter(scale, 0.0F);
  const auto divisor = Splat(scale > 0 ? scale : 1);
  const auto limit = Splat(range);
  for (size_t i = 0; i < kValues; i += kVectorBytes) {
    const Step<float> step = Plain<float>::Load(BytesAt(values, i));
    PutAt{out + i}(
        hn::OrderedDemote2To(Tag<int8_t>(),
                             hn::OrderedDemote2To(Tag<int16_t>(), Level(step.a, divisor, limit),
                                                  Level(step.b, divisor, limit)),
                             hn::OrderedDemote2To(Tag<int16_t>(), Level(step.c, divisor, limit),
                                                  Level(step.d, divisor, limit))));
  }
  return scale;
}

HWY_NOINLINE float QuantizeMarked(const Floats& values, std::byte* out) {
  Floats finite = values;
  for (float& value : finite) value = std::isfinite(value) ? value : 0;
  const float scale = Quantize(finite, LargestMagnitude(finite), kMarkedRange, out);
  for (size_t i = 0; i < kValues; ++i) {
    if (std::isnan(values[i])) out[i] = kNan;
    if (std::isinf(values[i])) out[i] = values[i] > 0 ? kInfinity : kMinusInfinity;
  }
  return -scale;
}

template <typename Format>
void Encode(const std::byte* in, size_t blocks, std::byte* out) {
  for (; blocks > 0; --blocks, out += kScaleBytes + kValues) {
    alignas(64) Floats values;
    for (size_t i = 0; i < kValues; i += kVectorBytes, in += Format::kVectors * kVectorBytes)
      Plain<float>::Store(Format::Load(in), PutAt{BytesAt(values, i)});
    const int32_t largest = LargestMagnitude(values);
    const float scale = HWY_LIKELY(largest < kInfinityBits)
                            ? Quantize(values, largest, kRange, out + kScaleBytes)
                            : QuantizeMarked(values, out + kScaleBytes);
    std::memcpy(out, &scale, sizeof(scale));
  }
}

// One that every instruction set narrows to the same bits.
template <typename Format>
constexpr auto kNanFor =
    std::bit_cast<float>(std::is_same_v<Format, Float16> ? 0x7fffffff : 0x7fc00000);

HWY_NOINLINE void Unmark(const std::byte* levels, float nan, Floats& values) {
  using Limits = std::numeric_limits<float>;
  for (size_t i = 0; i < kValues; ++i) {
    if (levels[i] == kNan) values[i] = nan;
    if (levels[i] == kInfinity) values[i] = Limits::infinity();
    if (levels[i] == kMinusInfinity) values[i] = -Limits::infinity();
  }
}

template <typename Format>
bool Decode(const std::byte* in, size_t blocks, std::byte* out) {
  const hn::Rebind<int8_t, Tag<int32_t>> narrow;
  for (; blocks > 0; --blocks, in += kScaleBytes + kValues) {
    float scale = 0;
    std::memcpy(&scale, in, sizeof(scale));
    if (!std::isfinite(scale)) return false;
    alignas(64) Floats values;
    for (size_t i = 0; i < kValues; i += kLanes) {
      const auto levels = hn::PromoteTo(
          Tag<int32_t>(), hn::LoadU(narrow, reinterpret_cast<const int8_t*>(in + kScaleBytes + i)));
      hn::Store(hn::Mul(hn::ConvertTo(Tag<float>(), levels), Splat(std::abs(scale))), Tag<float>(),
                &values[i]);
    }
    if (HWY_UNLIKELY(std::signbit(scale))) Unmark(in + kScaleBytes, kNanFor<Format>, values);
    for (size_t i = 0; i < kValues; i += kVectorBytes, out += Format::kVectors * kVectorBytes)
      Format::Store(Plain<float>::Load(BytesAt(values, i)), PutAt{out});
  }
  return true;
}

template <typename Format>
constexpr blocks::Int8 kInt8 = {Encode<Format>, Decode<Format>};

const blocks::Int8* LookUpInt8(DataType type) {
  if (type == DataType::kFloat16) return &kInt8<Float16>;
  return type == DataType::kBfloat16 ? &kInt8<OrderedBfloat16> : &kInt8<Plain<float>>;
}

}  // namespace
}  // namespace weft::collnet::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft::collnet {
namespace kernels {
HWY_EXPORT(LookUpInt8);
}  // namespace kernels

const blocks::Int8& blocks::FindInt8(DataType type) {
  return *HWY_DYNAMIC_DISPATCH(kernels::LookUpInt8)(type);
}

}  // namespace weft::collnet
#endif  // HWY_ONCE
