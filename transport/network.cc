#include "transport/network.h"

#include "absl/strings/str_cat.h"
#include "base/headroom.h"
#include "transport/loop/task.h"

namespace weft::transport {

std::string Connection::LaneNames() const {
  std::string names;
  for (const std::string& line : Lanes()) {
    if (!line.starts_with("left out"))
      absl::StrAppend(&names, names.empty() ? "" : " and ", line.substr(0, line.find(',')));
  }
  return names.empty() ? "its lanes" : names;
}

absl::Status Connection::CheckProgress(int timeout_ticks) const {
  // Where lanes go silent too, that has lasted no longer, and this says more.
  constexpr int kLeeway = Ticks(300 * kMillisecond);
  const int stalled = stalled_ticks();
  if (stalled < timeout_ticks &&
      (stalled == 0 || stalled + kLeeway < timeout_ticks || silent_ticks() < timeout_ticks))
    return absl::OkStatus();
  if (const absl::Status shortage = base::FindShortage(); !shortage.ok())
    return absl::ResourceExhaustedError(
        absl::StrCat("this end cannot send to it: ", shortage.message()));
  return absl::DeadlineExceededError(absl::StrCat(
      "it answers heartbeats, but for ", timeout_ticks * kTick / kMillisecond,
      " ms none of the data sent to it on ", LaneNames(),
      " has arrived. If only large packets are lost, the MTU is too large for a switch or a tunnel "
      "on the way"));
}

}  // namespace weft::transport
