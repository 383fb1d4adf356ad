// weftctl's subcommands.
#ifndef WEFT_TOOLS_WEFTCTL_VERBS_H_
#define WEFT_TOOLS_WEFTCTL_VERBS_H_

#include <string>

#include "tools/cli/command.h"
#include "transport/os/clock.h"

namespace weft::weftctl {

// The options that every verb takes. They are set by the time an action runs.
struct Globals {
  std::string coordinator;
  bool json = false;
  Nanos timeout = 5 * kSecond;  // For one call.
};

void AddRun(cli::Command weftctl);
// `reducers` and `drain`.
void AddReducerVerbs(cli::Command weftctl, const Globals& globals);
void AddPlan(cli::Command weftctl, const Globals& globals);

}  // namespace weft::weftctl

#endif  // WEFT_TOOLS_WEFTCTL_VERBS_H_
