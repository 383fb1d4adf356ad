#include "control/sidecar/sidecar.h"

#include <memory>

#include "base/log.h"
#include "base/status.h"
#include "collnet/settings.h"
#include "tools/cli/daemon.h"
#include "tools/weftd/roles.h"

namespace weft::weftd {
namespace {

struct Options {
  control::SidecarOptions sidecar;
  bool exit_with_ranks = false;
};

cli::Outcome Run(Options options) {
  const cli::Daemon daemon;
  WEFT_ASSIGN_OR_RETURN(const collnet::Settings settings, collnet::ProcessSettings());
  if (options.sidecar.socket.empty()) options.sidecar.socket = settings.sidecar;
  if (options.sidecar.coordinator.empty()) options.sidecar.coordinator = settings.coordinator;
  options.sidecar.pod = settings.pod;
  options.sidecar.default_job = settings.job;
  options.sidecar.host = collnet::ToHostOptions(settings);
  WEFT_ASSIGN_OR_RETURN(const auto sidecar, control::Sidecar::Start(options.sidecar));
  cli::Daemon::Announce("sidecar listening", options.sidecar.socket);
  cli::Daemon::Announce("admin", sidecar->admin_address());
  cli::Daemon::Announce("metrics", sidecar->metrics_address());
  // Twice in a row, since a launcher may be about to start the ranks again.
  for (int finished = 0; finished < 2 && !daemon.StopsWithin(2 * kSecond);) {
    finished = options.exit_with_ranks && sidecar->RanksFinished() ? finished + 1 : 0;
  }
  base::LogInfo(sidecar->Totals());
  return 0;
}

}  // namespace

void AddSidecar(cli::Command weftd) {
  cli::Command command = weftd.Subcommand(
      "sidecar", "Export the counters of a pod's ranks, and report on them to the coordinator",
      "weftd sidecar --coordinator weft:7470 --socket /run/weft/sidecar.sock --metrics "
      "0.0.0.0:9470");
  auto options = std::make_shared<Options>();
  control::SidecarOptions& sidecar = options->sidecar;
  command.Option("--coordinator", sidecar.coordinator,
                 "HOST:PORT; by default WEFT_COORDINATOR, or none");
  command.Option("--socket", sidecar.socket,
                 "Where ranks announce themselves; by default WEFT_SIDECAR");
  command.Option("--metrics", sidecar.metrics, "HOST:PORT for /metrics, /healthz and /readyz");
  command.Option("--listen", sidecar.listen,
                 "HOST:PORT for gRPC; weftctl finds it through the socket");
  command.Option("--tokens", sidecar.tokens,
                 "As for the coordinator. Without it, the pod's own token may read");
  command.Option("--expect-ranks", sidecar.expected_ranks, "The value of weft_ranks_expected");
  command.Duration("--keep", sidecar.lifetime, "How long an ended rank's series and records stay");
  command.Bytes("--client-memory", sidecar.client_memory_bytes,
                "What each process may hold here under WEFT_PROGRESS=sidecar");
  command.Flag("--per-peer", sidecar.per_peer, "Also export the time spent waiting for each peer");
  command.Flag("--exit-with-ranks", options->exit_with_ranks,
               "End a few seconds after the last rank does");
  command.Action([options] { return Run(*options); });
}

}  // namespace weft::weftd
