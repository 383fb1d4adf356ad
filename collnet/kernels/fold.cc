#include "collnet/kernels/fold.h"

#include <array>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "collnet/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "collnet/kernels/fold.cc"
#include "hwy/foreach_target.h"
// The rest is compiled once for each instruction set.
#include "collnet/kernels/formats-inl.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace weft::collnet::kernels::HWY_NAMESPACE {
namespace {

static_assert(4 * kVectorBytes <= kMaxStepBytes);

template <ReduceOp kOp, typename V>
HWY_INLINE V Apply(V x, V y) {
  constexpr bool kMin = kOp == ReduceOp::kMin;
  if constexpr (kOp == ReduceOp::kSum) {
    return hn::Add(x, y);
  } else if constexpr (kOp == ReduceOp::kProd) {
    return hn::Mul(x, y);
  } else if constexpr (std::is_integral_v<hn::TFromV<V>>) {
    return kMin ? hn::Min(x, y) : hn::Max(x, y);
  } else {
    // The CPU's own min and max depend on the order of NaNs and of zeros. Equal values differ in a
    // zero's sign at most.
    const auto x_wins = hn::Or(kMin ? hn::Lt(x, y) : hn::Gt(x, y), hn::IsNaN(y));
    return hn::IfThenElse(hn::Eq(x, y), kMin ? hn::Or(x, y) : hn::And(x, y),
                          hn::IfThenElse(x_wins, x, y));
  }
}

template <ReduceOp kOp, typename T>
HWY_INLINE void Join(Step<T>& left, const Step<T>& right) {
  left.a = Apply<kOp>(left.a, right.a);
  left.b = Apply<kOp>(left.b, right.b);
  left.c = Apply<kOp>(left.c, right.c);
  left.d = Apply<kOp>(left.d, right.d);
}

// One step of the tree over the first `count` inputs, or `kWidth` if there are more. The branches
// go the same way at every step, so one loop serves each count as well as a loop of its own.
template <typename Format, ReduceOp kOp, size_t kWidth>
HWY_INLINE auto Tree(const std::byte* const* inputs, size_t count, size_t offset) {
  if constexpr (kWidth == 1) {
    return Format::Load(inputs[0] + offset);
  } else {
    constexpr size_t kHalf = kWidth / 2;
    auto step = Tree<Format, kOp, kHalf>(inputs, count, offset);
    if (count > kHalf) {
      Join<kOp>(step, Tree<Format, kOp, kHalf>(inputs + kHalf, count - kHalf, offset));
    }
    return step;
  }
}

// There is no vector instruction for this. A double divides up to 32 bits exactly, and the compiler
// can vectorize that.
template <typename T>
HWY_NOINLINE Vec<T> DivideIntegers(Vec<T> sums, size_t divisor) {
  using Exact = std::conditional_t<sizeof(T) == 8, T, double>;
  std::array<T, kVectorBytes / sizeof(T)> lanes;
  hn::StoreU(sums, Tag<T>(), lanes.data());
  for (T& lane : lanes) {
    lane = static_cast<T>(static_cast<Exact>(lane) / static_cast<Exact>(divisor));
  }
  return hn::LoadU(Tag<T>(), lanes.data());
}

template <typename T>
HWY_INLINE Vec<T> Divide(Vec<T> sums, size_t divisor) {
  if constexpr (std::is_integral_v<T>) {
    return DivideIntegers<T>(sums, divisor);
  } else {
    return hn::Div(sums, Splat(static_cast<T>(static_cast<int32_t>(divisor))));
  }
}

// Stores consecutive vectors to each of several places.
struct Put {
  std::span<std::byte* const> outputs;
  size_t offset;
  size_t streaming;

  HWY_INLINE void operator()(auto... vectors) const {
    for (size_t i = 0; i < outputs.size(); ++i) {
      auto* to = reinterpret_cast<uint8_t*>(outputs[i] + offset);
      if (i < streaming && reinterpret_cast<uintptr_t>(to) % kVectorBytes == 0) {
        ((hn::Stream(As<uint8_t>(vectors), Tag<uint8_t>(), to), to += kVectorBytes), ...);
      } else {
        ((hn::StoreU(As<uint8_t>(vectors), Tag<uint8_t>(), to), to += kVectorBytes), ...);
      }
    }
  }
};

template <typename Format, bool kMayDivide, typename T>
HWY_INLINE void Emit(Step<T>& step, const Sink& sink, size_t done) {
  if (kMayDivide && HWY_UNLIKELY(sink.divisor > 1)) {
    step.a = Divide<T>(step.a, sink.divisor);
    step.b = Divide<T>(step.b, sink.divisor);
    step.c = Divide<T>(step.c, sink.divisor);
    step.d = Divide<T>(step.d, sink.divisor);
  }
  Format::Store(step, Put{sink.outputs, sink.offset + done, sink.streaming});
}

template <typename Format>
constexpr size_t kStepBytes = Format::kVectors * kVectorBytes;
template <typename Format>
constexpr size_t kWidening = 4 / Format::kVectors;

// The hardware's own prefetching stops at each page, and is too timid for another core's cache.
constexpr size_t kPrefetchBytes = 1536;

template <size_t kBytes>
HWY_INLINE void Prefetch(const std::byte* from) {
  for (size_t line = 0; line < kBytes; line += 64) __builtin_prefetch(from + line);
}

template <typename Format, ReduceOp kOp>
void Fold(Inputs inputs, size_t offset, size_t bytes, std::byte* partial, const Sink& sink) {
  // A copy can stay in registers: for all the compiler knows, every store changes the original.
  const Sink local = sink;
  for (size_t done = 0; done < bytes; done += kStepBytes<Format>) {
    if (done + kPrefetchBytes < bytes) {
      for (const std::byte* input : inputs)
        Prefetch<kStepBytes<Format>>(input + offset + done + kPrefetchBytes);
    }
    auto step = Tree<Format, kOp, kFanIn>(inputs.data(), inputs.size(), offset + done);
    if (HWY_LIKELY(partial == nullptr)) {
      Emit<Format, kOp == ReduceOp::kSum>(step, local, done);
    } else {
      Put{{&partial, 1}, done * kWidening<Format>, 0}(step.a, step.b, step.c, step.d);
    }
  }
}

template <typename Format>
void Finish(const std::byte* partial, size_t bytes, const Sink& sink) {
  for (size_t done = 0; done < bytes; done += kStepBytes<Format>) {
    auto step = Plain<typename Format::Wide>::Load(partial + done * kWidening<Format>);
    Emit<Format, true>(step, sink, done);
  }
}

template <Lanes kLanes, bool kToOrder>
void Reorder(const std::byte* from, size_t bytes, std::byte* to) {
  if constexpr (kLanes == Lanes::kInOrder) {
    std::memcpy(to, from, bytes);
  } else {
    constexpr bool kAdjacent = kLanes == Lanes::kEvenOddEvenOdd;
    const Tag<uint32_t> tag;
    for (size_t done = 0; done < bytes; done += 2 * kVectorBytes) {
      const size_t even = done - (kAdjacent ? 0 : done % (4 * kVectorBytes) / 2);
      const size_t odd = even + (kAdjacent ? 1 : 2) * kVectorBytes;
      const auto store = [&](Vec<uint32_t> vector, size_t at) {
        hn::StoreU(As<uint8_t>(vector), Tag<uint8_t>(), reinterpret_cast<uint8_t*>(to + at));
      };
      const auto first = LoadVector<uint32_t>(from + (kToOrder ? even : done), 0);
      const auto second = LoadVector<uint32_t>(from + (kToOrder ? odd : done + kVectorBytes), 0);
      if constexpr (kToOrder) {
        store(hn::InterleaveWholeLower(tag, first, second), done);
        store(hn::InterleaveWholeUpper(tag, first, second), done + kVectorBytes);
      } else {
        store(hn::ConcatEven(tag, second, first), even);
        store(hn::ConcatOdd(tag, second, first), odd);
      }
    }
  }
}

// NOLINTBEGIN(google-readability-casting): it takes the substituted kOp for a cast.
template <typename Format, ReduceOp kOp>
constexpr Kernel kKernel = {Fold<Format, kOp>,
                            Fold<Plain<typename Format::Wide>, kOp>,
                            Finish<Format>,
                            Reorder<Format::kLanes, true>,
                            Reorder<Format::kLanes, false>,
                            kStepBytes<Format>,
                            kWidening<Format>};
// NOLINTEND(google-readability-casting)

// In ReduceOp's order. An average is a sum whose sink has a divisor.
template <typename Format>
constexpr std::array<Kernel, kReduceOps> kOps = {
    kKernel<Format, ReduceOp::kSum>, kKernel<Format, ReduceOp::kProd>,
    kKernel<Format, ReduceOp::kMax>, kKernel<Format, ReduceOp::kMin>,
    kKernel<Format, ReduceOp::kSum>};

// In DataType's order.
constexpr std::array<std::array<Kernel, kReduceOps>, kDataTypes> kKernels = {
    kOps<Plain<int8_t>>,  kOps<Plain<uint8_t>>,  kOps<Plain<int32_t>>, kOps<Plain<uint32_t>>,
    kOps<Plain<int64_t>>, kOps<Plain<uint64_t>>, kOps<Float16>,        kOps<Plain<float>>,
    kOps<Plain<double>>,  kOps<Bfloat16>,        kOps<Float8<4>>,      kOps<Float8<5>>};

const Kernel* LookUp(DataType type, ReduceOp op) {
  return &kKernels[static_cast<size_t>(type)][static_cast<size_t>(op)];
}

}  // namespace
}  // namespace weft::collnet::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft::collnet::kernels {

HWY_EXPORT(LookUp);

const Kernel& FindKernel(DataType type, ReduceOp op) {
  return *HWY_DYNAMIC_DISPATCH(LookUp)(type, op);
}

}  // namespace weft::collnet::kernels
#endif  // HWY_ONCE
