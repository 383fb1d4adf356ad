#ifndef WEFT_COLLNET_STRAND_CODEC_CHOICE_H_
#define WEFT_COLLNET_STRAND_CODEC_CHOICE_H_

#include <cstdint>
#include <optional>
#include <utility>

#include "metrics/codec_bytes.h"
#include "transport/channel/channel.h"
#include "transport/loop/slack.h"

namespace weft::collnet {

// Which of a strand's or a shard's pieces get the lossless codec, and the count of what became of
// them.
class CodecChoice {
 public:
  // `slack` is its loop's, and must outlive it.
  CodecChoice(bool enabled, transport::Slack& slack) : enabled_(enabled), slack_(slack) {}

  // For the header of a chunk's pieces.
  uint8_t Duty(bool worthwhile) const { return enabled_ && worthwhile ? slack_.duty() : 0; }
  // Why a piece with that duty could not go encoded by that channel, if there is a reason.
  std::optional<metrics::RawReason> Obstacle(uint8_t duty,
                                             const transport::Channel& channel) const {
    if (!enabled_) return metrics::RawReason::kOff;
    if (channel.lends()) return metrics::RawReason::kSharedMemory;
    if (duty == 0) return metrics::RawReason::kSmall;
    return std::nullopt;
  }
  transport::Slack& slack() const { return slack_; }

  metrics::CodecBytes& bytes() { return bytes_; }
  metrics::CodecBytes TakeBytes() { return std::exchange(bytes_, {}); }

 private:
  const bool enabled_;
  transport::Slack& slack_;
  metrics::CodecBytes bytes_;
};

}  // namespace weft::collnet

#endif  // WEFT_COLLNET_STRAND_CODEC_CHOICE_H_
