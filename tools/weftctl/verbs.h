// weftctl's subcommands.
#ifndef WEFT_TOOLS_WEFTCTL_VERBS_H_
#define WEFT_TOOLS_WEFTCTL_VERBS_H_

#include "tools/cli/command.h"
#include "tools/weftctl/globals.h"

namespace weft::weftctl {

void AddRun(cli::Command weftctl);
void AddExec(cli::Command weftctl, const Globals& globals);
// `jobs`, `why`, `events`, `abort` and `version`.
void AddJobVerbs(cli::Command weftctl, const Globals& globals);
// `status` and `top`.
void AddStatus(cli::Command weftctl, const Globals& globals);
void AddGain(cli::Command weftctl, const Globals& globals);
void AddDump(cli::Command weftctl, const Globals& globals);
void AddProbe(cli::Command weftctl, const Globals& globals);
void AddLanes(cli::Command weftctl, const Globals& globals);
void AddToken(cli::Command weftctl, const Globals& globals);
void AddDoctor(cli::Command weftctl, const Globals& globals);
// `reducers` and `drain`.
void AddReducerVerbs(cli::Command weftctl, const Globals& globals);
void AddPlan(cli::Command weftctl, const Globals& globals);

}  // namespace weft::weftctl

#endif  // WEFT_TOOLS_WEFTCTL_VERBS_H_
