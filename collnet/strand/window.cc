#include "collnet/strand/window.h"

namespace weft::collnet {
namespace {

// Long enough to ride out a peer that loses its core for a time slice. Results lag behind
// contributions by up to this much, and the end of each collective pays for it.
constexpr Nanos kHorizon = 6 * kMillisecond;
constexpr uint64_t kMinBytes = 256 << 10;
constexpr uint64_t kMaxBytes = 64 << 20;

}  // namespace

void Window::Full(Nanos now) {
  if (timing_) {
    if (closed_ < sample_to_) return;
    const Nanos took = std::max<Nanos>(now - sample_start_, 1);
    quickest_ = std::min(quickest_, took);
    // On a path that is slow to answer, the quickest drain is its round trip.
    const Nanos horizon = std::max(kHorizon, quickest_ * 3 / 2);
    const uint64_t wanted = (closed_ - sample_from_) * horizon / took;
    limit_ = std::clamp((limit_ + std::min(wanted, 3 * limit_)) / 2, kMinBytes, kMaxBytes);
  }
  timing_ = true;
  sample_start_ = now;
  sample_from_ = closed_;
  sample_to_ = opened_;
}

}  // namespace weft::collnet
