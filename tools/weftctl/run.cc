#include <memory>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "collnet/group_options.h"
#include "control/coordinator/coordinator.h"
#include "tools/cli/daemon.h"
#include "tools/weftctl/keeper.h"
#include "tools/weftctl/verbs.h"
#include "transport/os/status.h"

namespace weft::weftctl {
namespace {

struct RunOptions {
  KeeperOptions keeper;
  std::string job = "local";
  control::CoordinatorOptions coordinator{.listen = "127.0.0.1:0"};
};

cli::Outcome Run(const RunOptions& options) {
  if (options.keeper.ranks < 1 || options.keeper.ranks > collnet::kMaxRanks) {
    return absl::InvalidArgumentError(absl::StrCat("-n must be from 1 to ", collnet::kMaxRanks));
  }
  if (options.keeper.command.empty()) {
    return absl::InvalidArgumentError("no command; write `weftctl run -n N -- COMMAND`");
  }
  WEFT_ASSIGN_OR_RETURN(const auto keeper, Keeper::Fork(options.keeper));
  cli::RaiseDescriptorLimit();
  WEFT_ASSIGN_OR_RETURN(const auto coordinator, control::Coordinator::Start(options.coordinator));
  return keeper->Run({{"WEFT_COORDINATOR", coordinator->address()},
                      {"WEFT_JOB", options.job},
                      {"WEFT_IFNAME", "lo"}});
}

}  // namespace

void AddRun(cli::Command weftctl) {
  cli::Command run = weftctl.Subcommand(
      "run", "Run N ranks of a command on this machine, over loopback, with services embedded",
      "weftctl run -n 4 -- weft-bench -b 1M -e 64M\n"
      "weftctl run -n 2 --job mnist -- ./train");
  auto options = std::make_shared<RunOptions>();
  run.Required("-n,--ranks", options->keeper.ranks, "How many ranks to start");
  run.Option("--job", options->job, "The job's name");
  run.Option("--listen", options->coordinator.listen, "HOST:PORT of the embedded coordinator");
  run.Duration("--grace", options->keeper.grace,
               "How long ranks get after one fails, before SIGTERM, and then before SIGKILL");
  run.Rest(options->keeper.command);
  run.Action([options] { return Run(*options); });
}

}  // namespace weft::weftctl
