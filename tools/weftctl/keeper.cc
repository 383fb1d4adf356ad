#include "tools/weftctl/keeper.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <map>
#include <optional>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "base/encoding.h"
#include "base/log.h"
#include "base/parent.h"
#include "base/status.h"
#include "base/unix_socket.h"
#include "tools/weftctl/child.h"

namespace weft::weftctl {
namespace {

// A child's id cannot be reused before it is reaped, so these are safe to signal.
std::vector<pid_t> Children() {
  std::vector<pid_t> children;
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator("/proc", ignored)) {
    pid_t pid = 0;
    if (!absl::SimpleAtoi(entry.path().filename().string(), &pid)) continue;
    if (base::ParentOf(pid) == getpid()) children.push_back(pid);
  }
  return children;
}

// The caller is a subreaper, so each generation becomes its children when the one above dies.
void KillDescendants() {
  for (bool killed = true; killed;) {
    std::vector<pid_t> children = Children();
    std::erase_if(children, [](pid_t child) { return kill(child, SIGKILL) != 0; });
    for (const pid_t child : children) waitpid(child, nullptr, 0);
    killed = !children.empty();
  }
}

// The keeper's side. It has one thread, so it may call anything after fork.
// NOLINTBEGIN(concurrency-mt-unsafe)
class Ranks {
 public:
  explicit Ranks(KeeperOptions options) : options_(std::move(options)) {}

  int Keep(const base::Fd& parent) {
    pollfd start{.fd = parent.get(), .events = POLLIN};
    poll(&start, 1, -1);
    const auto packet = base::ReceivePacket(parent);
    if (!packet.ok() || !packet->has_value()) return 1;
    const auto environment = base::Decode<std::vector<Variable>>((*packet)->bytes);
    if (!environment) return 1;
    for (const auto& [name, value] : *environment) setenv(name.c_str(), value.c_str(), 1);
    for (int rank = 0; rank < options_.ranks && exit_code_ == 0; ++rank) Spawn(rank);
    Supervise(parent);
    KillDescendants();
    return exit_code_;
  }

 private:
  void Spawn(int rank) {
    const pid_t keeper = getpid();
    const pid_t pid = fork();
    if (pid == 0) Exec(rank, keeper);
    if (pid < 0) {
      Fail(1, base::ErrnoError(absl::StrCat("starting rank ", rank)).message());
      return;
    }
    setpgid(pid, pid);
    running_[pid] = rank;
  }

  [[noreturn]] void Exec(int rank, pid_t keeper) {
    setpgid(0, 0);
    for (const char* name : {"RANK", "LOCAL_RANK"}) setenv(name, absl::StrCat(rank).c_str(), 1);
    for (const char* name : {"WORLD_SIZE", "LOCAL_WORLD_SIZE"}) {
      setenv(name, absl::StrCat(options_.ranks).c_str(), 1);
    }
    // Rank 0 gets the input, unless that is a terminal, which would stop a background reader.
    if (rank != 0 || isatty(STDIN_FILENO) != 0) {
      dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
    }
    Become(options_.command, keeper);
  }

  void Supervise(const base::Fd& parent) {
    const sigset_t handled = HandledSignals();
    const base::Fd signals(signalfd(-1, &handled, SFD_CLOEXEC | SFD_NONBLOCK));
    while (!running_.empty()) {
      std::array<pollfd, 2> fds = {{{parent.get(), POLLIN}, {signals.get(), POLLIN}}};
      poll(fds.data(), fds.size(), deadline_ ? 50 : -1);
      if (fds[0].revents != 0) return;  // weftctl is gone.
      for (signalfd_siginfo info{}; read(signals.get(), &info, sizeof(info)) > 0;) {
        if (info.ssi_signo != SIGCHLD) Signal(static_cast<int>(info.ssi_signo));
      }
      Reap();
      if (deadline_ && base::Now() >= *deadline_) Signal(stopping_ ? SIGKILL : SIGTERM);
    }
  }

  void Signal(int number) {
    const bool stops = number != SIGUSR1 && number != SIGUSR2;
    for (const auto& [pid, rank] : running_) {
      if (kill(-pid, number) != 0) kill(pid, number);  // It may have left its process group.
      if (stops) kill(pid, SIGCONT);
    }
    if (stops && !std::exchange(stopping_, true)) deadline_ = base::Now() + options_.grace;
  }

  void Reap() {
    std::vector<std::pair<int, int>> failed;  // Wait status and rank.
    int status = 0;
    for (pid_t pid = 0; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
      const auto node = running_.extract(pid);
      if (!node.empty() && status != 0) failed.emplace_back(status, node.mapped());
    }
    // Of ranks that end together, one that was killed is the cause rather than a victim.
    std::ranges::stable_partition(failed, [](auto end) { return WIFSIGNALED(end.first); });
    for (const auto& [how, rank] : failed) {
      Fail(ExitCode(how),
           WIFSIGNALED(how) ? absl::StrCat("rank ", rank, " was killed by signal ", WTERMSIG(how),
                                           " (", strsignal(WTERMSIG(how)), ")")
                            : absl::StrCat("rank ", rank, " exited with code ", WEXITSTATUS(how)));
    }
  }

  // The other ranks get time to fail by themselves, and to say why.
  void Fail(int code, std::string_view message) {
    if (exit_code_ != 0) return;
    exit_code_ = code;
    if (stopping_) return;
    base::LogError(message);
    deadline_ = base::Now() + options_.grace;
  }

  KeeperOptions options_;
  std::map<pid_t, int> running_;
  int exit_code_ = 0;
  bool stopping_ = false;
  std::optional<Nanos> deadline_;
};
// NOLINTEND(concurrency-mt-unsafe)

}  // namespace

absl::StatusOr<std::unique_ptr<Keeper>> Keeper::Fork(const KeeperOptions& options) {
  const sigset_t handled = HandledSignals();
  (void)std::signal(SIGCHLD, SIG_DFL);  // If it came ignored, no child could be waited for.
  pthread_sigmask(SIG_BLOCK, &handled, nullptr);
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  // Not an base::Fd yet, which would not survive the fork.
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    return base::ErrnoError("creating a socket pair");
  }
  const pid_t pid = fork();
  close(ends[pid == 0 ? 0 : 1]);
  base::Fd socket(ends[pid == 0 ? 1 : 0]);
  if (pid < 0) return base::ErrnoError("forking");
  if (pid == 0) {
    // Under its own name and process group, it outlives a kill aimed at weftctl's.
    setpgid(0, 0);
    prctl(PR_SET_NAME, "weft-keeper");
    prctl(PR_SET_CHILD_SUBREAPER, 1);
  }
  // A closed stderr must end neither process. Ranks start with an empty mask.
  sigset_t pipe;
  sigemptyset(&pipe);
  sigaddset(&pipe, SIGPIPE);
  pthread_sigmask(SIG_BLOCK, &pipe, nullptr);
  if (pid == 0) _exit(Ranks(options).Keep(socket));
  return std::unique_ptr<Keeper>(new Keeper(pid, std::move(socket)));
}

Keeper::~Keeper() { KillDescendants(); }

absl::StatusOr<int> Keeper::Run(const std::vector<Variable>& environment) {
  WEFT_RETURN_IF_ERROR(base::SendPacket(socket_, base::Encode(environment)).status());
  const sigset_t handled = HandledSignals();
  int status = 0;
  while (waitpid(pid_, &status, WNOHANG) == 0) {
    int number = 0;
    if (sigwait(&handled, &number) == 0 && number != SIGCHLD) kill(pid_, number);
  }
  return ExitCode(status);
}

}  // namespace weft::weftctl
