// GCC 12 loses track of which alternative a variant holds once the decoder is inlined.
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif

#include "collnet/agent/messages.h"

#include <algorithm>

#include "transport/os/codec.h"

namespace weft::agent {

void Identity::AddLanes(const std::vector<std::string>& lines) {
  for (const std::string& line : lines) {
    if (lanes.size() < kMaxLaneLines && std::ranges::count(lanes, line) == 0) lanes.push_back(line);
  }
}

std::string Encode(ToSidecar message) { return os::Encode(std::move(message)); }
std::string Encode(ToRank message) { return os::Encode(std::move(message)); }

std::optional<ToSidecar> DecodeToSidecar(std::string_view bytes) {
  return os::Decode<ToSidecar>(bytes);
}
std::optional<ToRank> DecodeToRank(std::string_view bytes) { return os::Decode<ToRank>(bytes); }

}  // namespace weft::agent
