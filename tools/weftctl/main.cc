#include "tools/cli/command.h"
#include "tools/weftctl/verbs.h"

namespace weft::weftctl {
namespace {

void Declare(cli::Command weftctl, Globals& globals) {
  globals.coordinator = "127.0.0.1:7470";
  weftctl.Option("--coordinator", globals.coordinator, "The coordinator's HOST:PORT");
  weftctl.Flag("--json", globals.json, "Print JSON");
  weftctl.Duration("--timeout", globals.timeout, "How long to wait for an answer");
  AddRun(weftctl);
  AddReducerVerbs(weftctl, globals);
  AddPlan(weftctl, globals);
}

}  // namespace
}  // namespace weft::weftctl

int main(int argc, char** argv) {
  weft::weftctl::Globals globals;
  return weft::cli::Command::Main(
      argc, argv, "weftctl", "Runs and examines Weft jobs.",
      "weftctl run -n 4 -- weft-bench -b 1M -e 64M",
      [&](weft::cli::Command weftctl) { weft::weftctl::Declare(weftctl, globals); });
}
