#ifndef WEFT_TOOLS_CLI_DAEMON_H_
#define WEFT_TOOLS_CLI_DAEMON_H_

#include <csignal>
#include <string_view>

#include "base/clock.h"

namespace weft::cli {

// What a long-running service needs from its process. Create it before any thread: it blocks
// SIGTERM and SIGINT, ignores SIGPIPE, and lifts the soft limit on descriptors.
class Daemon {
 public:
  Daemon();

  // Prints "`what` on `address`" to stdout, for people and for scripts that asked for port 0.
  static void Announce(std::string_view what, std::string_view address);

  // Returns on SIGTERM or SIGINT.
  void WaitForStop() const;
  // The same for a while. Returns whether one came.
  bool StopsWithin(Nanos span) const;

 private:
  sigset_t stop_{};
};

// Lifts the soft limit on descriptors to the hard one: a service holds one for each rank.
void RaiseDescriptorLimit();

}  // namespace weft::cli

#endif  // WEFT_TOOLS_CLI_DAEMON_H_
