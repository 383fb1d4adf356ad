#include "control/coordinator/coordinator.h"

#include <iostream>
#include <memory>
#include <optional>

#include "base/status.h"
#include "base/ticker.h"
#include "control/kubernetes/accounts.h"
#include "tools/cli/daemon.h"
#include "tools/weftd/roles.h"

namespace weft::weftd {

void AddCoordinator(cli::Command weftd) {
  cli::Command command =
      weftd.Subcommand("coordinator", "Let ranks meet, lease reducers and watch whole jobs",
                       "weftd coordinator --listen 0.0.0.0:7470 --metrics 0.0.0.0:9471");
  auto options = std::make_shared<control::CoordinatorOptions>();
  options->listen = "127.0.0.1:7470";
  command.Option("--listen", options->listen, "HOST:PORT for gRPC; port 0 takes a free one");
  options->metrics = "127.0.0.1:0";
  command.Option("--metrics", options->metrics, "HOST:PORT for /metrics, /healthz and /readyz");
  command.Option("--tokens", options->gate.tokens,
                 "A folder with the files read, act, reducer and job-key");
  auto accounts = std::make_shared<kubernetes::AccountsOptions>();
  command.Option("--kubernetes", accounts->server,
                 "The API server's URL. Then a pod's service-account token is good for the jobs "
                 "of its namespace");
  command.Option("--kubernetes-account", accounts->folder,
                 "A folder with the token and ca.crt for that server");
  command.Option("--audience", accounts->audience, "The audience that pods' tokens must have");
  command.Option("--rate-limit", options->gate.calls_per_second, "Calls a second for each token");
  command.Duration("--patience", options->registry.patience,
                   "How long ranks may wait for another before it is called late");
  options->registry.on_event = [](const control::JobEvent& event) {
    std::cerr << event.json + "\n";
  };
  command.Action([options, accounts]() -> cli::Outcome {
    const cli::Daemon daemon;
    std::optional<base::Ticker> refreshing;
    if (!accounts->server.empty()) {
      WEFT_ASSIGN_OR_RETURN(const std::shared_ptr<kubernetes::Accounts> opened,
                            kubernetes::Accounts::Open(*accounts));
      refreshing.emplace(kSecond, [opened] { opened->Refresh(base::Now()); });
      options->gate.namespace_of = [opened](std::string_view token) {
        return opened->NamespaceOf(token, base::Now());
      };
    }
    WEFT_ASSIGN_OR_RETURN(const auto coordinator, control::Coordinator::Start(*options));
    cli::Daemon::Announce("coordinator listening", coordinator->address());
    if (!options->metrics.empty()) cli::Daemon::Announce("metrics", coordinator->metrics_address());
    daemon.WaitForStop();
    return 0;
  });
}

}  // namespace weft::weftd
