// What `run` and `exec` both do to run a user's command.
#ifndef WEFT_TOOLS_WEFTCTL_CHILD_H_
#define WEFT_TOOLS_WEFTCTL_CHILD_H_

#include <sys/types.h>

#include <csignal>
#include <string>
#include <vector>

namespace weft::weftctl {

// Those to pass on, and SIGCHLD.
sigset_t HandledSignals();
// From a wait status, as a shell gives it.
int ExitCode(int status);
// For a child that `parent` has just forked. The command starts with no signal blocked, and is
// killed if the parent dies.
[[noreturn]] void Become(std::vector<std::string> command, pid_t parent);

}  // namespace weft::weftctl

#endif  // WEFT_TOOLS_WEFTCTL_CHILD_H_
