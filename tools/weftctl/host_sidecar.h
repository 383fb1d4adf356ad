#ifndef WEFT_TOOLS_WEFTCTL_HOST_SIDECAR_H_
#define WEFT_TOOLS_WEFTCTL_HOST_SIDECAR_H_

#include <string>

#include "absl/status/statusor.h"
#include "base/fd.h"
#include "collnet/settings.h"

namespace weft::weftctl {

// Where jobs with these settings share a sidecar, if none is named or installed. It reports with
// one token to one coordinator, so there is a socket for each user and set of credentials.
std::string OwnSidecarSocket(const collnet::Settings& settings, const std::string& coordinator);

// One `weftctl exec`'s hold on the host's sidecar. Any holder starts one if none runs, and it runs
// until all have let go or died.
//
// They agree through two locks on the sidecar's log, which the kernel releases however a process
// ends: each holder shares one, and the sidecar has the other. A sidecar ends by taking the first,
// so a new holder waits until it has gone. This forks, so the process must have one thread.
class HostSidecar {
 public:
  struct Options {
    std::string socket;  // If empty, the installed sidecar's if it listens, or else one's own.
    std::string coordinator;
    std::string metrics;
  };

  // `settings` must outlive it. Starts nothing.
  HostSidecar(const collnet::Settings& settings, Options options);
  // The last holder waits here for the sidecar to send its last report and end.
  ~HostSidecar();
  HostSidecar(const HostSidecar&) = delete;
  HostSidecar& operator=(const HostSidecar&) = delete;

  // Returns once a sidecar listens, with whether this call started it.
  absl::StatusOr<bool> Ensure();
  // Says that this process has been told to stop, so that its ranks' ends are blamed on no one.
  void TellStopping() const;

  const std::string& socket() const { return options_.socket; }
  std::string log() const { return options_.socket + ".log"; }

 private:
  absl::Status Hold();
  // Returns false if another holder has started one.
  absl::StatusOr<bool> Spawn();
  [[noreturn]] void Serve(int log) const;

  const collnet::Settings& settings_;
  Options options_;
  base::Fd hold_;  // Not valid while the sidecar is of another kind, or another user's.
};

}  // namespace weft::weftctl

#endif  // WEFT_TOOLS_WEFTCTL_HOST_SIDECAR_H_
