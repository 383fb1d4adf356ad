#ifndef WEFT_API_NCCL_NET_PAYOFF_H_
#define WEFT_API_NCCL_NET_PAYOFF_H_

#include <algorithm>
#include <array>
#include <cstddef>
#include <mutex>

#include "base/clock.h"

namespace weft::nccl {

// Whether encoding saves a communicator more time on the link than it adds. In NCCL's rings a rank
// sends what it has just received, so the codec's time delays the next hop even if the loops have
// cycles to spare. Thread-safe.
class Payoff {
 public:
  // `loops` encode and decode side by side.
  explicit Payoff(int loops) : cost_(kNanosPerByte / loops) {}

  // A message that has finished, at its decoded size. Both directions count, since on a node with
  // several GPUs a ring may come in at one rank and leave at another.
  void AddSent(size_t bytes, Nanos now) {
    const std::scoped_lock lock(mutex_);
    sent_.Add(bytes, now);
  }
  void AddReceived(size_t bytes, Nanos now) {
    const std::scoped_lock lock(mutex_);
    received_.Add(bytes, now);
  }

  // For a message that shrinks by that part of its size.
  bool Pays(double saving) {
    const std::scoped_lock lock(mutex_);
    return saving > cost_ * std::max(sent_.best(), received_.best());
  }

 private:
  class Rate {
   public:
    void Add(size_t bytes, Nanos now) {
      if (start_ == 0) {
        start_ = now;
        return;
      }
      bytes_ += bytes;
      if (bytes_ < kSampleBytes || now <= start_) return;
      rates_[samples_++ % rates_.size()] =
          static_cast<double>(bytes_) / static_cast<double>(now - start_);
      bytes_ = 0;
      start_ = now;
    }

    // Bytes in a nanosecond. A sample that spans a pause of the job is too slow, so the best of the
    // last few counts.
    double best() const { return std::ranges::max(rates_); }

   private:
    // Several times what NCCL has in flight.
    static constexpr size_t kSampleBytes = 32 << 20;

    Nanos start_ = 0;
    size_t bytes_ = 0;
    size_t samples_ = 0;
    std::array<double, 4> rates_{};
  };

  // To encode, to decode, and for the copy that a direct message avoids.
  static constexpr double kNanosPerByte = 0.4;

  const double cost_;
  std::mutex mutex_;
  Rate sent_;
  Rate received_;
};

}  // namespace weft::nccl

#endif  // WEFT_API_NCCL_NET_PAYOFF_H_
