#include "collnet/settings.h"
#include "tools/cli/command.h"
#include "tools/weftctl/verbs.h"

namespace weft::weftctl {
namespace {

void Declare(cli::Command weftctl, Globals& globals) {
  // A bad variable is for the verbs that use it to report.
  const auto& settings = collnet::ProcessSettings();
  globals.coordinator =
      settings.ok() && !settings->coordinator.empty() ? settings->coordinator : kDefaultCoordinator;
  weftctl.Option("--coordinator", globals.coordinator,
                 "The coordinator's HOST:PORT; WEFT_COORDINATOR sets it too");
  weftctl.Option("--sidecar", globals.sidecar,
                 "Ask the sidecar at this socket or HOST:PORT instead");
  weftctl.Flag("--json", globals.json, "Print JSON");
  weftctl.Duration("--timeout", globals.timeout, "How long to wait for an answer");
  AddRun(weftctl);
  AddExec(weftctl, globals);
  AddJobVerbs(weftctl, globals);
  AddStatus(weftctl, globals);
  AddGain(weftctl, globals);
  AddDump(weftctl, globals);
  AddProbe(weftctl, globals);
  AddLanes(weftctl, globals);
  AddToken(weftctl, globals);
  AddDoctor(weftctl, globals);
  AddReducerVerbs(weftctl, globals);
  AddPlan(weftctl, globals);
}

}  // namespace
}  // namespace weft::weftctl

int main(int argc, char** argv) {
  weft::weftctl::Globals globals;
  return weft::cli::Command::Main(
      argc, argv, "weftctl", "Runs and examines Weft jobs.",
      "weftctl run -n 4 -- weft-bench -b 1M -e 64M\nweftctl why llama",
      [&](weft::cli::Command weftctl) { weft::weftctl::Declare(weftctl, globals); });
}
