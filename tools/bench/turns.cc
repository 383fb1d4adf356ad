#include "tools/bench/turns.h"

#include <poll.h>

#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "base/unix_socket.h"

namespace weft::bench {

absl::StatusOr<Turns> Turns::Join(const std::string& path) {
  Turns turns;
  if (!path.empty()) {
    WEFT_ASSIGN_OR_RETURN(turns.referee_, base::ConnectUnix(path));
  }
  return turns;
}

absl::Status Turns::Begin() const {
  while (referee_.valid()) {
    pollfd entry{.fd = referee_.get(), .events = POLLIN};
    poll(&entry, 1, /*timeout=*/-1);
    const auto packet = base::ReceivePacket(referee_);
    if (!packet.ok()) return absl::UnavailableError("the referee of --turns has gone");
    if (packet->has_value()) break;
  }
  return absl::OkStatus();
}

absl::Status Turns::End(double seconds) const {
  if (!referee_.valid()) return absl::OkStatus();
  return base::SendPacket(referee_, absl::StrCat(seconds)).status();
}

}  // namespace weft::bench
