#ifndef WEFT_TOOLS_WEFTCTL_ADMIN_H_
#define WEFT_TOOLS_WEFTCTL_ADMIN_H_

#include <memory>

#include "absl/status/statusor.h"
#include "control/admin/client.h"
#include "control/proto/jobs.pb.h"
#include "tools/cli/command.h"
#include "tools/weftctl/globals.h"

namespace weft::weftctl {

// A client of an admin service that has just answered: the chosen sidecar, or else the coordinator.
// If the coordinator is down and this pod has a sidecar, it is that one, and stderr says so.
absl::StatusOr<std::unique_ptr<control::AdminClient>> ConnectAdmin(const Globals& globals);

struct JobChoice {
  std::string job;
  bool previous = false;

  // Adds the argument JOB and the flag --previous.
  void Declare(cli::Command& verb);
  v1::JobRequest request() const;
};

}  // namespace weft::weftctl

#endif  // WEFT_TOOLS_WEFTCTL_ADMIN_H_
