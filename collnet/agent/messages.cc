// GCC 12 loses track of which alternative a variant holds once the decoder is inlined.
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif

#include "collnet/agent/messages.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "base/encoding.h"

namespace weft::agent {

absl::Status CheckVersions(const base::Versions& process) {
  if (Agree(process, kSocketVersions).has_value()) return absl::OkStatus();
  return absl::UnimplementedError(
      absl::StrCat("the process speaks ", ToString(process), " on the socket and its sidecar ",
                   ToString(kSocketVersions), "; run one release of Weft in the whole pod"));
}

void Identity::AddLanes(const std::vector<std::string>& lines) {
  for (const std::string& line : lines) {
    if (lanes.size() < kMaxLaneLines && std::ranges::count(lanes, line) == 0) lanes.push_back(line);
  }
}

std::string Encode(ToSidecar message) { return base::Encode(std::move(message)); }
std::string Encode(ToRank message) { return base::Encode(std::move(message)); }

std::optional<ToSidecar> DecodeToSidecar(std::string_view bytes) {
  return base::Decode<ToSidecar>(bytes);
}
std::optional<ToRank> DecodeToRank(std::string_view bytes) { return base::Decode<ToRank>(bytes); }

}  // namespace weft::agent
