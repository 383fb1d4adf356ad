#include <array>
#include <bit>
#include <cstring>

#include "collnet/codec/blocks.h"
#include "collnet/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "collnet/codec/lossless_blocks.cc"
#include "hwy/foreach_target.h"
// The rest is compiled once for each instruction set.
#include "collnet/kernels/formats-inl.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace weft::collnet::kernels::HWY_NAMESPACE {
namespace {

using blocks::kValues;

enum Form : uint8_t { kZeros, kSome, kSomeAndZeros, kAll };
constexpr uint8_t kEscape = 7;
// Bytes that are picked one by one cost time, and more than these would save little.
constexpr int kMostPicked = 64;

// Bit i is for a block's value i.
struct Bitmap {
  uint64_t low = 0;
  uint64_t high = 0;

  HWY_INLINE int count() const {
    return static_cast<int>(hwy::PopCount(low) + hwy::PopCount(high));
  }
  HWY_INLINE Bitmap operator&(Bitmap other) const { return {low & other.low, high & other.high}; }
  HWY_INLINE void Set(size_t first, hn::Mask<Tag<uint8_t>> mask) {
    (first < 64 ? low : high) |= hn::BitsFromMask(Tag<uint8_t>(), mask) << first % 64;
  }
  HWY_INLINE hn::Mask<Tag<uint8_t>> Get(size_t first) const {
    const uint64_t bits = (first < 64 ? low : high) >> first % 64;
    return hn::LoadMaskBits(Tag<uint8_t>(), reinterpret_cast<const uint8_t*>(&bits));
  }
};

struct alignas(64) Plane : std::array<std::byte, kValues> {
  HWY_INLINE Vec<uint8_t> Load(size_t first) const {
    return LoadVector<uint8_t>(data() + first, 0);
  }
};
constexpr Plane kZeroPlane{};

template <typename V>
HWY_INLINE void StoreVector(V vector, std::byte* to) {
  hn::StoreU(As<uint8_t>(vector), Tag<uint8_t>(), reinterpret_cast<uint8_t*>(to));
}

template <typename T>
HWY_INLINE void Append(const T& value, std::byte*& out) {
  std::memcpy(out, &value, sizeof(value));
  out += sizeof(value);
}

HWY_INLINE void AppendAll(const Plane& plane, std::byte*& out) {
  for (size_t i = 0; i < kValues; i += kVectorBytes) StoreVector(plane.Load(i), out + i);
  out += kValues;
}

HWY_INLINE void Pick(const Plane& plane, Bitmap which, std::byte*& out) {
  for (; which.low != 0; which.low &= which.low - 1) *out++ = plane[std::countr_zero(which.low)];
  for (; which.high != 0; which.high &= which.high - 1)
    *out++ = plane[64 + std::countr_zero(which.high)];
}

HWY_INLINE Bitmap NotZero(const Plane& plane) {
  Bitmap bitmap;
  for (size_t i = 0; i < kValues; i += kVectorBytes)
    bitmap.Set(i, hn::Ne(plane.Load(i), Splat<uint8_t>(0)));
  return bitmap;
}

HWY_INLINE Form EncodePlane(const Plane& plane, std::byte*& out) {
  const Bitmap present = NotZero(plane);
  const int count = present.count();
  if (count == 0) return kZeros;
  if (count > kMostPicked) {
    AppendAll(plane, out);
    return kAll;
  }
  Append(present, out);
  Pick(plane, present, out);
  return kSome;
}

HWY_INLINE Form EncodeExponents(const Plane& plane, std::byte*& out) {
  Vec<uint8_t> most = plane.Load(0);
  for (size_t i = kVectorBytes; i < kValues; i += kVectorBytes) most = hn::Max(most, plane.Load(i));
  const uint8_t largest = hn::ReduceMax(Tag<uint8_t>(), most);
  if (largest == 0) return kZeros;
  Bitmap ones;
  Bitmap twos;
  Bitmap fours;
  for (size_t i = 0; i < kValues; i += kVectorBytes) {
    const auto offsets = hn::Min(hn::Sub(Splat(largest), plane.Load(i)), Splat(kEscape));
    ones.Set(i, hn::TestBit(offsets, Splat<uint8_t>(1)));
    twos.Set(i, hn::TestBit(offsets, Splat<uint8_t>(2)));
    fours.Set(i, hn::TestBit(offsets, Splat<uint8_t>(4)));
  }
  Bitmap escapes = ones & twos & fours;
  const bool only_zeros = (escapes & NotZero(plane)).count() == 0;
  if (only_zeros) escapes = {};
  if (escapes.count() > kMostPicked) {
    AppendAll(plane, out);
    return kAll;
  }
  Append(largest, out);
  Append(ones, out);
  Append(twos, out);
  Append(fours, out);
  Pick(plane, escapes, out);
  return only_zeros ? kSomeAndZeros : kSome;
}

HWY_INLINE void SplitBytes(Vec<uint16_t> first, Vec<uint16_t> second, std::byte* upper,
                           std::byte* lower) {
  StoreVector(hn::ConcatOdd(Tag<uint8_t>(), As<uint8_t>(second), As<uint8_t>(first)), upper);
  StoreVector(hn::ConcatEven(Tag<uint8_t>(), As<uint8_t>(second), As<uint8_t>(first)), lower);
}

template <size_t kWidth>
HWY_INLINE void Split(const std::byte* in, std::array<Plane, kWidth>& planes) {
  const Tag<uint16_t> halves;
  for (size_t i = 0; i < kValues; i += kVectorBytes, in += kWidth * kVectorBytes) {
    auto first = LoadVector<uint16_t>(in, 0);
    auto second = LoadVector<uint16_t>(in, 1);
    if constexpr (kWidth == 4) {
      const auto third = LoadVector<uint16_t>(in, 2);
      const auto fourth = LoadVector<uint16_t>(in, 3);
      SplitBytes(hn::ConcatEven(halves, second, first), hn::ConcatEven(halves, fourth, third),
                 &planes[2][i], &planes[3][i]);
      first = hn::ConcatOdd(halves, second, first);
      second = hn::ConcatOdd(halves, fourth, third);
    }
    SplitBytes(hn::RotateRight<15>(first), hn::RotateRight<15>(second), &planes[0][i],
               &planes[1][i]);
  }
}

template <size_t kWidth>
std::byte* Encode(const std::byte* in, size_t blocks, std::byte* out) {
  constexpr size_t kBytes = kWidth * kValues;
  for (; blocks > 0; --blocks, in += kBytes) {
    for (size_t line = 0; line < kBytes; line += 64) __builtin_prefetch(in + 2048 + line);
    std::array<Plane, kWidth> planes;
    Split(in, planes);
    std::byte* const head = out++;
    unsigned forms = EncodeExponents(planes[0], out);
    for (size_t plane = 1; plane < kWidth; ++plane)
      forms |= unsigned{EncodePlane(planes[plane], out)} << 2 * plane;
    *head = static_cast<std::byte>(forms);
  }
  return out;
}

// What is left of the input. Lengths come from copies, since a peer on this host can change it.
struct Input {
  const std::byte* next;
  const std::byte* end;

  // Null if there is less.
  HWY_INLINE const std::byte* Take(size_t bytes) {
    if (HWY_UNLIKELY(static_cast<size_t>(end - next) < bytes)) return nullptr;
    next += bytes;
    return next - bytes;
  }
};

HWY_INLINE Bitmap BitmapAt(const std::byte* from) {
  Bitmap bitmap;
  std::memcpy(&bitmap.low, from, sizeof(bitmap.low));
  std::memcpy(&bitmap.high, from + sizeof(bitmap.low), sizeof(bitmap.high));
  return bitmap;
}

HWY_INLINE const std::byte* Place(Input& input, Bitmap which, Plane& plane) {
  const std::byte* from = input.Take(which.count());
  if (from == nullptr) return nullptr;
  for (; which.low != 0; which.low &= which.low - 1) plane[std::countr_zero(which.low)] = *from++;
  for (; which.high != 0; which.high &= which.high - 1)
    plane[64 + std::countr_zero(which.high)] = *from++;
  return plane.data();
}

// These two return where the plane is, which may be in `spare`, or null.
HWY_INLINE const std::byte* DecodePlane(unsigned form, Input& input, Plane& spare) {
  if (form == kAll) return input.Take(kValues);
  if (form == kZeros) return kZeroPlane.data();
  const std::byte* present = form == kSome ? input.Take(sizeof(Bitmap)) : nullptr;
  if (present == nullptr) return nullptr;
  for (size_t i = 0; i < kValues; i += kVectorBytes) StoreVector(Splat<uint8_t>(0), &spare[i]);
  return Place(input, BitmapAt(present), spare);
}

HWY_INLINE const std::byte* DecodeExponents(unsigned form, Input& input, Plane& spare) {
  if (form == kAll || form == kZeros) return DecodePlane(form, input, spare);
  const std::byte* head = input.Take(1 + 3 * sizeof(Bitmap));
  if (head == nullptr) return nullptr;
  const auto largest = Splat(static_cast<uint8_t>(*head));
  const Bitmap ones = BitmapAt(head + 1);
  const Bitmap twos = BitmapAt(head + 1 + sizeof(Bitmap));
  const Bitmap fours = BitmapAt(head + 1 + 2 * sizeof(Bitmap));
  for (size_t i = 0; i < kValues; i += kVectorBytes) {
    const auto offsets = hn::Or3(hn::IfThenElseZero(ones.Get(i), Splat<uint8_t>(1)),
                                 hn::IfThenElseZero(twos.Get(i), Splat<uint8_t>(2)),
                                 hn::IfThenElseZero(fours.Get(i), Splat<uint8_t>(4)));
    StoreVector(hn::IfThenZeroElse(hn::Eq(offsets, Splat(kEscape)), hn::Sub(largest, offsets)),
                &spare[i]);
  }
  return Place(input, form == kSome ? ones & twos & fours : Bitmap(), spare);
}

HWY_INLINE Vec<uint16_t> JoinBytes(const std::byte* upper, const std::byte* lower) {
  const hn::Rebind<uint8_t, Tag<uint16_t>> half;
  return hn::Or(
      hn::ShiftLeft<8>(
          hn::PromoteTo(Tag<uint16_t>(), hn::LoadU(half, reinterpret_cast<const uint8_t*>(upper)))),
      hn::PromoteTo(Tag<uint16_t>(), hn::LoadU(half, reinterpret_cast<const uint8_t*>(lower))));
}

template <size_t kWidth>
HWY_INLINE void Join(const std::array<const std::byte*, kWidth>& planes, std::byte* out) {
  for (size_t i = 0; i < kValues; i += kVectorBytes / 2) {
    const auto upper = hn::RotateRight<1>(JoinBytes(planes[0] + i, planes[1] + i));
    if constexpr (kWidth == 2) {
      StoreVector(upper, out + 2 * i);
    } else {
      const auto lower = JoinBytes(planes[2] + i, planes[3] + i);
      StoreVector(hn::InterleaveWholeLower(Tag<uint16_t>(), lower, upper), out + 4 * i);
      StoreVector(hn::InterleaveWholeUpper(Tag<uint16_t>(), lower, upper),
                  out + 4 * i + kVectorBytes);
    }
  }
}

template <size_t kWidth>
const std::byte* Decode(const std::byte* in, const std::byte* end, size_t blocks, std::byte* out) {
  Input input{in, end};
  for (; blocks > 0; --blocks, out += kWidth * kValues) {
    const std::byte* head = input.Take(1);
    if (head == nullptr) return nullptr;
    const auto forms = static_cast<unsigned>(*head);
    std::array<Plane, kWidth> spares;
    std::array<const std::byte*, kWidth> planes;
    planes[0] = DecodeExponents(forms & 3, input, spares[0]);
    if (planes[0] == nullptr || forms >> 2 * kWidth != 0) return nullptr;
    for (size_t plane = 1; plane < kWidth; ++plane) {
      planes[plane] = DecodePlane(forms >> 2 * plane & 3, input, spares[plane]);
      if (planes[plane] == nullptr) return nullptr;
    }
    Join(planes, out);
  }
  return input.next;
}

template <size_t kWidth>
constexpr blocks::Lossless kLossless = {Encode<kWidth>, Decode<kWidth>};

const blocks::Lossless* LookUpLossless(size_t width) {
  return width == 2 ? &kLossless<2> : &kLossless<4>;
}

}  // namespace
}  // namespace weft::collnet::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft::collnet {
namespace kernels {
HWY_EXPORT(LookUpLossless);
}  // namespace kernels

const blocks::Lossless& blocks::FindLossless(size_t width) {
  return *HWY_DYNAMIC_DISPATCH(kernels::LookUpLossless)(width);
}

}  // namespace weft::collnet
#endif  // HWY_ONCE
