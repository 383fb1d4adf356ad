// How each data type is loaded into vectors that can be added, and stored again.
//
// Highway compiles this file once for each instruction set, hence the toggling guard.
#if defined(WEFT_COLLNET_KERNELS_FORMATS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef WEFT_COLLNET_KERNELS_FORMATS_INL_H_
#undef WEFT_COLLNET_KERNELS_FORMATS_INL_H_
#else
#define WEFT_COLLNET_KERNELS_FORMATS_INL_H_
#endif

#include <cstddef>
#include <cstdint>

#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace weft::collnet::kernels::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

template <typename T>
using Tag = hn::ScalableTag<T>;
template <typename T>
using Vec = hn::Vec<Tag<T>>;

inline constexpr size_t kVectorBytes = hn::MaxLanes(Tag<uint8_t>());

template <typename T, typename V>
HWY_INLINE Vec<T> As(V vector) {
  return hn::BitCast(Tag<T>(), vector);
}

template <typename T>
HWY_INLINE Vec<T> Splat(T value) {
  return hn::Set(Tag<T>(), value);
}

// The `index`th vector from `from`, which needs no alignment.
template <typename T>
HWY_INLINE Vec<T> LoadVector(const std::byte* from, size_t index) {
  return As<T>(
      hn::LoadU(Tag<uint8_t>(), reinterpret_cast<const uint8_t*>(from + index * kVectorBytes)));
}

// The values of one step. Reductions work lane by lane, so a format puts its elements in whichever
// lanes are cheapest to reach.
template <typename T>
struct Step {
  HWY_INLINE Step(Vec<T> a, Vec<T> b, Vec<T> c, Vec<T> d) : a(a), b(b), c(c), d(d) {}
  // GCC makes the implicit copies through memory, which is several times slower than the loop.
  // NOLINTNEXTLINE(modernize-use-equals-default)
  HWY_INLINE Step(const Step& other) : a(other.a), b(other.b), c(other.c), d(other.d) {}
  Step& operator=(const Step&) = delete;

  Vec<T> a, b, c, d;
};

// A format has a `Wide` lane type and covers `kVectors` stored vectors in a step. `Store` hands
// those to `put`, in order. `kLanes` says where a step has its elements.
enum class Lanes : uint8_t {
  kInOrder,
  kEvenOddEvenOdd,  // Each half of the step is a vector of even elements and one of odd ones.
  kEvenEvenOddOdd,
};

template <typename T>
struct Plain {
  using Wide = T;
  static constexpr size_t kVectors = 4;
  static constexpr Lanes kLanes = Lanes::kInOrder;

  static HWY_INLINE Step<T> Load(const std::byte* from) {
    return {LoadVector<T>(from, 0), LoadVector<T>(from, 1), LoadVector<T>(from, 2),
            LoadVector<T>(from, 3)};
  }
  static HWY_INLINE void Store(const Step<T>& step, const auto& put) {
    put(step.a, step.b, step.c, step.d);
  }
};

// The upper half of a float32. Even and odd elements go to separate vectors, with no shuffle.
struct Bfloat16 {
  using Wide = float;
  static constexpr size_t kVectors = 2;
  static constexpr Lanes kLanes = Lanes::kEvenOddEvenOdd;

  static HWY_INLINE Step<float> Load(const std::byte* from) {
    const auto first = LoadVector<uint32_t>(from, 0);
    const auto second = LoadVector<uint32_t>(from, 1);
    return {As<float>(hn::ShiftLeft<16>(first)), As<float>(UpperHalves(first)),
            As<float>(hn::ShiftLeft<16>(second)), As<float>(UpperHalves(second))};
  }
  static HWY_INLINE void Store(const Step<float>& step, const auto& put) {
    put(hn::Or(hn::ShiftRight<16>(Round(step.a)), UpperHalves(Round(step.b))),
        hn::Or(hn::ShiftRight<16>(Round(step.c)), UpperHalves(Round(step.d))));
  }
  // Rounds to the upper half. NaNs need no care: one that came from an input or from the CPU has a
  // zero lower half.
  static HWY_INLINE Vec<uint32_t> Round(Vec<float> value) {
    const auto bits = As<uint32_t>(value);
    const auto odd = hn::And(hn::ShiftRight<16>(bits), Splat(1U));
    return hn::Add(hn::Add(bits, Splat(0x7fffU)), odd);
  }

 private:
  static HWY_INLINE Vec<uint32_t> UpperHalves(Vec<uint32_t> bits) {
    return hn::And(bits, Splat(0xffff0000U));
  }
};

// The bits of 2^exponent as a float32.
constexpr int32_t PowerOfTwo(int exponent) { return (exponent + 127) << 23; }

// Rounds to a float with fewer exponent bits than float32, and returns its bits. No magnitude comes
// out above `kLimit`, the bits of infinity or of the largest finite value.
template <int kExponentBits, int kFractionBits, int32_t kLimit>
HWY_INLINE Vec<int32_t> RoundToSmallFloat(Vec<float> value) {
  constexpr int kBias = (1 << (kExponentBits - 1)) - 1;
  constexpr int kDropped = 23 - kFractionBits;
  constexpr int32_t kSign = 1 << (kExponentBits + kFractionBits);
  const auto magnitude = As<int32_t>(hn::Abs(value));

  const auto odd = hn::And(hn::ShiftRight<kDropped>(magnitude), Splat(1));
  const auto adjustment = Splat((1 << (kDropped - 1)) - 1 - PowerOfTwo(-kBias));
  const auto normal = hn::ShiftRight<kDropped>(hn::Add(hn::Add(magnitude, adjustment), odd));
  // The last place of this number is worth the smallest subnormal, so adding it rounds.
  const auto anchor = Splat(PowerOfTwo(1 - kBias + kDropped));
  const auto subnormal =
      hn::Sub(As<int32_t>(hn::Add(As<float>(magnitude), As<float>(anchor))), anchor);

  auto bits = hn::IfThenElse(hn::Lt(magnitude, Splat(PowerOfTwo(1 - kBias))), subnormal,
                             hn::Min(normal, Splat(kLimit)));
  bits = hn::IfThenElse(hn::Gt(magnitude, Splat(PowerOfTwo(128))), Splat(kSign - 1), bits);
  return hn::Or(bits, hn::And(hn::BroadcastSignBit(As<int32_t>(value)), Splat(kSign)));
}

struct Float16 {
  using Wide = float;
  static constexpr size_t kVectors = 2;
  static constexpr Lanes kLanes = Lanes::kInOrder;

  static HWY_INLINE Step<float> Load(const std::byte* from) {
    return Widen(LoadVector<uint16_t>(from, 0), LoadVector<uint16_t>(from, 1));
  }
  static HWY_INLINE void Store(const Step<float>& step, const auto& put) {
    put(Narrow(step.a, step.b), Narrow(step.c, step.d));
  }

  static HWY_INLINE Step<float> Widen(Vec<uint16_t> first, Vec<uint16_t> second) {
    return {WidenHalf(hn::LowerHalf(Half(), first)), WidenHalf(hn::UpperHalf(Half(), first)),
            WidenHalf(hn::LowerHalf(Half(), second)), WidenHalf(hn::UpperHalf(Half(), second))};
  }

 private:
  using Half = hn::Half<Tag<uint16_t>>;

#if HWY_TARGET <= HWY_AVX2
  using HalfFloats = hn::Rebind<hwy::float16_t, Half>;

  static HWY_INLINE Vec<float> WidenHalf(hn::Vec<Half> bits) {
    return hn::PromoteTo(Tag<float>(), hn::BitCast(HalfFloats(), bits));
  }
  static HWY_INLINE Vec<uint16_t> Narrow(Vec<float> lower, Vec<float> upper) {
    return hn::Combine(Tag<uint16_t>(), hn::BitCast(Half(), hn::DemoteTo(HalfFloats(), upper)),
                       hn::BitCast(Half(), hn::DemoteTo(HalfFloats(), lower)));
  }
#else
  // Without F16C, Highway's conversions promise nothing for infinities and NaNs.
  static HWY_INLINE Vec<float> WidenHalf(hn::Vec<Half> half) {
    const auto bits = hn::PromoteTo(Tag<int32_t>(), half);
    const auto magnitude = hn::And(bits, Splat(0x7fff));
    const auto special = hn::IfThenElseZero(hn::Gt(magnitude, Splat(0x7bff)), Splat(0xff << 23));
    const auto normal =
        hn::Or(hn::Add(hn::ShiftLeft<13>(magnitude), Splat(PowerOfTwo(-15))), special);
    const auto subnormal = hn::Mul(hn::ConvertTo(Tag<float>(), magnitude), Splat(0x1p-24F));
    return As<float>(
        hn::Or(hn::IfThenElse(hn::Lt(magnitude, Splat(0x400)), As<int32_t>(subnormal), normal),
               hn::ShiftLeft<16>(hn::Xor(bits, magnitude))));
  }
  static HWY_INLINE Vec<uint16_t> Narrow(Vec<float> lower, Vec<float> upper) {
    return hn::OrderedDemote2To(Tag<uint16_t>(), RoundToSmallFloat<5, 10, 0x7c00>(lower),
                                RoundToSmallFloat<5, 10, 0x7c00>(upper));
  }
#endif
};

// E5M2 is the upper half of a float16. E4M3 has no infinity, and one NaN of each sign.
template <int kExponentBits>
struct Float8 {
  using Wide = float;
  static constexpr size_t kVectors = 1;
  static constexpr Lanes kLanes = Lanes::kEvenEvenOddOdd;

  static HWY_INLINE Step<float> Load(const std::byte* from) {
    const auto pairs = LoadVector<uint16_t>(from, 0);
    const auto even = hn::ShiftLeft<8>(pairs);
    const auto odd = hn::And(pairs, Splat<uint16_t>(0xff00));
    if constexpr (kExponentBits == 5) return Float16::Widen(even, odd);
    auto [a, b, c, d] = Float16::Widen(E4M3Over256(even), E4M3Over256(odd));
    const auto scale = Splat(256.0F);
    return {hn::Mul(a, scale), hn::Mul(b, scale), hn::Mul(c, scale), hn::Mul(d, scale)};
  }
  static HWY_INLINE void Store(const Step<float>& step, const auto& put) {
    put(hn::Or(Narrow(step.a, step.b), hn::ShiftLeft<8>(Narrow(step.c, step.d))));
  }

 private:
  // Moves an upper byte's fields to where a float16 has them. The biases differ by 8.
  static HWY_INLINE Vec<uint16_t> E4M3Over256(Vec<uint16_t> upper) {
    const auto magnitude = hn::And(upper, Splat<uint16_t>(0x7f00));
    const auto nan = hn::VecFromMask(Tag<uint16_t>(), hn::Eq(magnitude, Splat<uint16_t>(0x7f00)));
    return hn::Or3(hn::Xor(upper, magnitude), hn::ShiftRight<1>(magnitude), nan);
  }
  static HWY_INLINE Vec<int16_t> Narrow(Vec<float> lower, Vec<float> upper) {
    constexpr int32_t kLargest = kExponentBits == 5 ? 0x7b : 0x7e;
    return hn::OrderedDemote2To(
        Tag<int16_t>(), RoundToSmallFloat<kExponentBits, 7 - kExponentBits, kLargest>(lower),
        RoundToSmallFloat<kExponentBits, 7 - kExponentBits, kLargest>(upper));
  }
};

}  // namespace weft::collnet::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // WEFT_COLLNET_KERNELS_FORMATS_INL_H_
