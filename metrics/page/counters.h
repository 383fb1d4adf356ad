// The page's counters are one flat array, so that they can be summed and subtracted in a loop.
// These are the indices.
#ifndef WEFT_METRICS_PAGE_COUNTERS_H_
#define WEFT_METRICS_PAGE_COUNTERS_H_

#include <array>
#include <cstddef>
#include <cstdint>

#include "metrics/page/call.h"

namespace weft::metrics {

// A histogram is kBuckets counts, not cumulative and the last unbounded, and then a sum in
// nanoseconds. Its bounds are these, times its unit.
inline constexpr std::array<uint64_t, 12> kBounds = {1,    3,    10,    30,    100,    300,
                                                     1000, 3000, 10000, 30000, 100000, 300000};
inline constexpr size_t kBuckets = kBounds.size() + 1;
inline constexpr size_t kHistogramWords = kBuckets + 1;
inline constexpr uint64_t kCallUnitNanos = 10'000;
inline constexpr uint64_t kStepUnitNanos = 1'000'000;

constexpr size_t BucketOf(uint64_t nanos, uint64_t unit) {
  size_t bucket = 0;
  while (bucket < kBounds.size() && nanos > kBounds[bucket] * unit) ++bucket;
  return bucket;
}

// Up to 4 KiB, 256 KiB, 16 MiB, and beyond.
inline constexpr std::array<const char*, 4> kSizeClasses = {"tiny", "small", "medium", "large"};

constexpr size_t SizeClassOf(uint64_t bytes) {
  size_t size_class = 0;
  for (const uint64_t bound : {4U << 10, 256U << 10, 16U << 20})
    size_class += bytes > bound ? 1 : 0;
  return size_class;
}

enum class Direction : uint8_t { kSent, kReceived };

namespace counter {

inline constexpr size_t kSteps = 0;
inline constexpr size_t kProxyPosted = 1;
inline constexpr size_t kProxyFailed = 2;
inline constexpr size_t kRetries = 3;
inline constexpr size_t kCreditStalls = 4;
inline constexpr size_t kDroppedCalls = 5;
inline constexpr size_t kDroppedGroups = 6;
inline constexpr size_t kStrangers = 7;
inline constexpr size_t kErrors = 8;
inline constexpr size_t kFallbacks = kErrors + kErrorKinds;
inline constexpr size_t kBytes = kFallbacks + kFallbackReasons;
inline constexpr size_t kStepHistogram = kBytes + 12;
inline constexpr size_t kProxyHistogram = kStepHistogram + kHistogramWords;
inline constexpr size_t kCallHistograms = kProxyHistogram + kHistogramWords;
inline constexpr size_t kCount =
    kCallHistograms + kSizeClasses.size() * kOps * kRoutes * kHistogramWords;

constexpr size_t Bytes(Flow flow, LaneKind lane, Direction direction) {
  return kBytes + static_cast<size_t>(flow) * 4 + static_cast<size_t>(lane) * 2 +
         static_cast<size_t>(direction);
}

constexpr size_t CallHistogram(Op op, size_t size_class, Route route) {
  const size_t row = static_cast<size_t>(op) * kSizeClasses.size() + size_class;
  return kCallHistograms + (row * kRoutes + static_cast<size_t>(route)) * kHistogramWords;
}

}  // namespace counter

using Totals = std::array<uint64_t, counter::kCount>;

// How many values the histogram that starts at `first` holds.
constexpr uint64_t Observations(const Totals& totals, size_t first) {
  uint64_t count = 0;
  for (size_t bucket = 0; bucket < kBuckets; ++bucket) count += totals[first + bucket];
  return count;
}

}  // namespace weft::metrics

#endif  // WEFT_METRICS_PAGE_COUNTERS_H_
