// The lossless codec, on the untyped messages of NCCL's net.
#ifndef WEFT_API_NCCL_NET_PIECE_CODEC_H_
#define WEFT_API_NCCL_NET_PIECE_CODEC_H_

#include <cstddef>
#include <optional>
#include <span>

#include "api/nccl/net/net_messages.h"

namespace weft::nccl {

struct Sampled {
  Header::Form form = Header::kRaw;  // That, if the message does not shrink.
  double saving = 0;                 // The part of its size.
};

// NCCL does not say what a message holds, so a few samples of it decide.
Sampled BestForm(std::span<const std::byte> message);

// Writes `piece` to `to` in that form, or raw if it does not shrink. Sets `form` to which, and
// returns the size.
size_t WritePiece(std::span<const std::byte> piece, Header::Form& form, std::byte* to);
// For a payload. Returns how much of `to` it filled, or nothing if it is corrupt or does not fit.
std::optional<size_t> DecodePiece(Header::Form form, std::span<const std::byte> payload,
                                  std::span<std::byte> to);

}  // namespace weft::nccl

#endif  // WEFT_API_NCCL_NET_PIECE_CODEC_H_
