// GCC 12 loses track of which alternative a variant holds once the decoder is inlined.
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif

#include "collnet/agent/messages.h"

#include "transport/os/codec.h"

namespace weft::agent {

std::string Encode(ToSidecar message) { return os::Encode(std::move(message)); }
std::string Encode(ToRank message) { return os::Encode(std::move(message)); }

std::optional<ToSidecar> DecodeToSidecar(std::string_view bytes) {
  return os::Decode<ToSidecar>(bytes);
}
std::optional<ToRank> DecodeToRank(std::string_view bytes) { return os::Decode<ToRank>(bytes); }

}  // namespace weft::agent
