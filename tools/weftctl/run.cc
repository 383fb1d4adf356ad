#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <iostream>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/process.h"
#include "base/status.h"
#include "collnet/group_options.h"
#include "collnet/settings.h"
#include "control/coordinator/coordinator.h"
#include "control/reducer/reducer.h"
#include "control/sidecar/sidecar.h"
#include "tools/cli/daemon.h"
#include "tools/weftctl/keeper.h"
#include "tools/weftctl/verbs.h"

namespace weft::weftctl {
namespace {

struct RunOptions {
  KeeperOptions keeper;
  std::string job = "local";
  int reducers = 0;
  control::CoordinatorOptions coordinator{.listen = "127.0.0.1:0"};
  std::string metrics = "127.0.0.1:0";
  bool quiet = false;
};

constexpr int kMaxReducers = 64;

using Reducers = std::vector<std::unique_ptr<control::Reducer>>;

transport::HostOptions LoopbackHost() {
  // A bad variable is for the ranks to report.
  const absl::StatusOr<collnet::Settings>& settings = collnet::ProcessSettings();
  transport::HostOptions options =
      settings.ok() ? collnet::ToHostOptions(*settings) : transport::HostOptions();
  options.discovery.interfaces = "lo";
  return options;
}

// Returns once the coordinator knows them, so that the first collective uses them.
absl::StatusOr<Reducers> StartReducers(int count, const std::string& coordinator) {
  Reducers reducers;
  for (int i = 0; i < count; ++i) {
    control::ReducerOptions options{coordinator, absl::StrCat("local-", i), LoopbackHost()};
    options.host.threads = 1;
    WEFT_ASSIGN_OR_RETURN(reducers.emplace_back(), control::Reducer::Start(options));
  }
  const Nanos deadline = base::Now() + 10 * kSecond;
  while (!std::ranges::all_of(reducers, &control::Reducer::registered)) {
    if (base::Now() > deadline) return absl::DeadlineExceededError("the reducers did not register");
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  return reducers;
}

absl::StatusOr<std::unique_ptr<control::Sidecar>> StartSidecar(const RunOptions& options,
                                                               const std::string& socket,
                                                               const std::string& coordinator) {
  return control::Sidecar::Start({.socket = socket,
                                  .coordinator = coordinator,
                                  .metrics = options.metrics,
                                  .pod = "local",
                                  .default_job = options.job,
                                  .expected_ranks = options.keeper.ranks,
                                  .host = LoopbackHost()});
}

cli::Outcome Run(RunOptions options) {
  if (options.keeper.ranks < 1 || options.keeper.ranks > collnet::kMaxRanks) {
    return absl::InvalidArgumentError(absl::StrCat("-n must be from 1 to ", collnet::kMaxRanks));
  }
  if (options.keeper.command.empty()) {
    return absl::InvalidArgumentError("no command; write `weftctl run -n N -- COMMAND`");
  }
  if (options.reducers < 0 || options.reducers > kMaxReducers) {
    return absl::InvalidArgumentError(absl::StrCat("--reducers must be from 0 to ", kMaxReducers));
  }
  // Ranks that share memory would leave the reducers idle.
  // NOLINTNEXTLINE(concurrency-mt-unsafe): there is no other thread yet.
  if (options.reducers > 0) setenv("WEFT_LANES", "fabric", /*replace=*/0);
  WEFT_ASSIGN_OR_RETURN(const auto keeper, Keeper::Fork(options.keeper));
  cli::RaiseDescriptorLimit();
  const auto say = [&](const std::string& text) {
    if (!options.quiet) std::cerr << absl::StrCat("weftctl: ", text, "\n");
  };
  options.coordinator.registry.on_event = [say](const control::JobEvent& event) {
    if (event.fault) say(absl::StrCat(event.verdict, ": ", event.summary));
  };
  WEFT_ASSIGN_OR_RETURN(const auto coordinator, control::Coordinator::Start(options.coordinator));
  WEFT_ASSIGN_OR_RETURN(const Reducers reducers,
                        StartReducers(options.reducers, coordinator->address()));
  // An abstract socket leaves no file behind.
  const std::string socket = absl::StrCat("@weftctl-", absl::Hex(base::RandomWord()));
  WEFT_ASSIGN_OR_RETURN(const auto sidecar, StartSidecar(options, socket, coordinator->address()));
  say(absl::StrCat("see `weftctl --coordinator ", coordinator->address(), " top`, and http://",
                   sidecar->metrics_address(), "/metrics"));
  const cli::Outcome outcome = keeper->Run({{"WEFT_COORDINATOR", coordinator->address()},
                                            {"WEFT_JOB", options.job},
                                            {"WEFT_SIDECAR", socket},
                                            {"WEFT_IFNAME", "lo"}});
  if (sidecar->RanksFinished()) say(sidecar->Totals());
  return outcome;
}

}  // namespace

void AddRun(cli::Command weftctl) {
  cli::Command run = weftctl.Subcommand(
      "run", "Run N ranks of a command on this machine, over loopback, with services embedded",
      "weftctl run -n 4 -- weft-bench -b 1M -e 64M\n"
      "weftctl run -n 2 --job mnist -- ./train");
  auto options = std::make_shared<RunOptions>();
  run.Required("-n,--ranks", options->keeper.ranks, "How many ranks to start");
  run.Option("--reducers", options->reducers, "How many reducers to embed");
  run.Option("--job", options->job, "The job's name");
  run.Option("--listen", options->coordinator.listen, "HOST:PORT of the embedded coordinator");
  run.Option("--metrics", options->metrics, "HOST:PORT of the embedded sidecar's /metrics");
  run.Flag("-q,--quiet", options->quiet, "Print no addresses, verdicts or totals");
  run.Duration("--grace", options->keeper.grace,
               "How long ranks get after one fails, before SIGTERM, and then before SIGKILL");
  run.Rest(options->keeper.command);
  run.Action([options] { return Run(*options); });
}

}  // namespace weft::weftctl
