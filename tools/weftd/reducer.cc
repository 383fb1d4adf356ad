#include "control/reducer/reducer.h"

#include <unistd.h>

#include <memory>
#include <string>

#include "absl/strings/str_cat.h"
#include "base/log.h"
#include "base/status.h"
#include "base/text.h"
#include "base/units.h"
#include "collnet/settings.h"
#include "metrics/exporter.h"
#include "tools/cli/daemon.h"
#include "tools/weftd/roles.h"

namespace weft::weftd {
namespace {

constexpr int kMaxThreads = 1024;

struct Flags {
  control::ReducerOptions reducer;
  uint32_t link_mbps = 0;
  int threads = 0;
  std::string metrics;
  Nanos drain_timeout = 25 * kSecond;  // Kubernetes waits 30 s by default.
};

absl::StatusOr<control::ReducerOptions> Resolve(const Flags& flags) {
  WEFT_RETURN_IF_ERROR(collnet::ProcessSettings().status());
  const collnet::Settings& settings = *collnet::ProcessSettings();
  control::ReducerOptions options = flags.reducer;
  if (options.coordinator.empty()) options.coordinator = settings.coordinator;
  if (const absl::Status status = base::CheckHostPort(options.coordinator); !status.ok()) {
    return absl::InvalidArgumentError(
        absl::StrCat("--coordinator '", options.coordinator, "': ", status.message()));
  }
  if (flags.threads < 0 || flags.threads > kMaxThreads) {
    return absl::InvalidArgumentError(absl::StrCat("--threads must be from 0 to ", kMaxThreads));
  }
  if (options.name.empty()) options.name = absl::StrCat(settings.pod, "-", getpid());
  options.host = collnet::ToHostOptions(settings);
  options.host.threads = flags.threads;
  if (flags.link_mbps != 0) options.host.discovery.link_mbps = flags.link_mbps;
  return options;
}

cli::Outcome Run(const Flags& flags) {
  const cli::Daemon daemon;
  WEFT_ASSIGN_OR_RETURN(const control::ReducerOptions options, Resolve(flags));
  WEFT_ASSIGN_OR_RETURN(const auto reducer, control::Reducer::Start(options));
  base::LogInfo(absl::StrCat("the link carries ", base::SpeedText(reducer->capacity().link_mbps),
                             ", and the CPUs can sum ",
                             base::SpeedText(reducer->capacity().cpu_mbps)));
  std::unique_ptr<metrics::Exporter> exporter;
  if (!flags.metrics.empty()) {
    const auto collect = [&](metrics::Report& report) { reducer->Collect(report); };
    WEFT_ASSIGN_OR_RETURN(exporter,
                          metrics::Exporter::Start(flags.metrics, collect, /*ready=*/false));
    cli::Daemon::Announce("metrics", exporter->address());
  }
  bool stopped = false;
  while (!stopped && !reducer->registered()) stopped = daemon.StopsWithin(100 * kMillisecond);
  if (!stopped) {
    // For good. Its groups need no coordinator, and Kubernetes ends unready pods all at once.
    if (exporter != nullptr) exporter->SetReady();
    daemon.WaitForStop();
  }
  if (const size_t groups = reducer->Drain(flags.drain_timeout); groups > 0) {
    base::LogWarning(absl::StrCat(groups, " groups had not left by --drain-timeout"));
  }
  return 0;
}

}  // namespace

void AddReducer(cli::Command weftd) {
  cli::Command command = weftd.Subcommand(
      "reducer", "Sum chunks for any job that leases this host; SIGTERM drains it",
      "weftd reducer --coordinator coordinator:7470\n"
      "weftd reducer --coordinator coordinator:7470 --link-speed 100G --metrics 0.0.0.0:9472");
  auto flags = std::make_shared<Flags>();
  command.Option("--coordinator", flags->reducer.coordinator,
                 "The coordinator's HOST:PORT; if unset, WEFT_COORDINATOR");
  command.Option("--name", flags->reducer.name, "For weftctl and in messages; if unset, HOST-PID");
  command.Speed("--link-speed", flags->link_mbps,
                "Bits per second, such as 25G; if unset, detected");
  command.Speed("--core-speed", flags->reducer.core_mbps,
                "Bits per second that one core receives and sums; if unset, a cautious guess");
  command.Bytes("--memory", flags->reducer.memory_bytes, "What all leases together may take");
  command.Option("--threads", flags->threads, "Progress threads; 0 is one for each usable CPU");
  command.Option("--metrics", flags->metrics, "HOST:PORT for /metrics, /healthz and /readyz");
  command.Duration("--drain-timeout", flags->drain_timeout, "How long groups get after SIGTERM");
  command.Action([flags] { return Run(*flags); });
}

}  // namespace weft::weftd
