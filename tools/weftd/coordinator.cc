#include "control/coordinator/coordinator.h"

#include <memory>

#include "tools/cli/daemon.h"
#include "tools/weftd/roles.h"
#include "transport/os/status.h"

namespace weft::weftd {

void AddCoordinator(cli::Command weftd) {
  cli::Command command =
      weftd.Subcommand("coordinator", "Let ranks meet, lease reducers and watch whole jobs",
                       "weftd coordinator --listen 0.0.0.0:7470");
  auto options = std::make_shared<control::CoordinatorOptions>();
  options->listen = "127.0.0.1:7470";
  command.Option("--listen", options->listen, "HOST:PORT for gRPC; port 0 takes a free one");
  command.Action([options]() -> cli::Outcome {
    const cli::Daemon daemon;
    WEFT_ASSIGN_OR_RETURN(const auto coordinator, control::Coordinator::Start(*options));
    cli::Daemon::Announce("coordinator listening", coordinator->address());
    daemon.WaitForStop();
    return 0;
  });
}

}  // namespace weft::weftd
