#ifndef WEFT_TRANSPORT_LOOP_SLACK_H_
#define WEFT_TRANSPORT_LOOP_SLACK_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "base/clock.h"

namespace weft::transport {

// Whether a progress loop has cycles to spare for the bytes that it moves. A loop that often waits
// is held up by a link, and one that does not, by its core. Belongs to that loop.
//
// Its *duty* is the part of its pieces, in 255ths, on which it may spend more cycles. It settles
// where the loop still waits a little, so both the link and the core are then in full use.
class Slack {
 public:
  void AddIdle(Nanos span) { pause_ += span; }
  // Work starts after there was none, so the wait since the last bytes was not for a link.
  void ForgetPause() { pause_ = 0; }
  // Sent or received, before any encoding.
  void AddBytes(size_t bytes) {
    idle_ += std::exchange(pause_, 0);
    bytes_ += bytes;
    if (bytes_ < kSampleBytes) return;
    const Nanos needed = static_cast<Nanos>(std::exchange(bytes_, 0) >> 10) * kIdlePerKibibyte;
    // Data comes in bursts, so a wait pays for a few samples. No more, as it may have been for a
    // peer that was late.
    saved_ += std::min(std::exchange(idle_, 0), kSamplesPerWait * needed) - needed;
    duty_ = static_cast<uint8_t>(std::clamp(duty_ + (saved_ > 0 ? 32 : -64), 1, 255));
    saved_ = std::clamp<Nanos>(saved_, 0, kMostSaved);
  }

  // Never 0.
  uint8_t duty() const { return duty_; }
  // Whether to spend them on the next piece, for a peer with that duty.
  bool Draw(uint8_t peers) {
    credit_ += std::min(duty_, peers);
    if (credit_ < 255) return false;
    credit_ -= 255;
    return true;
  }

 private:
  static constexpr size_t kSampleBytes = 1 << 20;
  // About what encoding or decoding takes.
  static constexpr Nanos kIdlePerKibibyte = 100;
  static constexpr Nanos kSamplesPerWait = 4;
  static constexpr Nanos kMostSaved = kMillisecond;

  Nanos pause_ = 0;  // Since the last bytes.
  Nanos idle_ = 0;   // Before that, in this sample.
  Nanos saved_ = 0;
  size_t bytes_ = 0;
  uint8_t duty_ = 255;
  int credit_ = 0;
};

}  // namespace weft::transport

#endif  // WEFT_TRANSPORT_LOOP_SLACK_H_
