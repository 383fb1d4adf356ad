#include "tools/weftctl/child.h"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "base/log.h"
#include "base/status.h"

namespace weft::weftctl {

sigset_t HandledSignals() {
  sigset_t set;
  sigemptyset(&set);
  for (const int number : {SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2}) {
    sigaddset(&set, number);
  }
  return set;
}

int ExitCode(int status) {
  return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

void Become(std::vector<std::string> command, pid_t parent) {
  if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != parent) _exit(1);
  sigset_t none;
  sigemptyset(&none);
  pthread_sigmask(SIG_SETMASK, &none, nullptr);
  std::vector<char*> argv(command.size() + 1);
  std::ranges::transform(command, argv.begin(), [](auto& word) { return word.data(); });
  execvp(argv[0], argv.data());
  const int code = errno == ENOENT ? 127 : 126;  // As a shell reports them.
  base::LogError(base::ErrnoError("cannot run " + command[0]).message());
  _exit(code);
}

}  // namespace weft::weftctl
