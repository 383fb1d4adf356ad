#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <iostream>
#include <memory>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/log.h"
#include "base/status.h"
#include "base/units.h"
#include "collnet/settings.h"
#include "control/rpc/address.h"
#include "tools/weftctl/child.h"
#include "tools/weftctl/host_sidecar.h"
#include "tools/weftctl/verbs.h"

namespace weft::weftctl {
namespace {

// NOLINTBEGIN(concurrency-mt-unsafe): this process has one thread.

struct ExecOptions {
  std::string job;
  std::string coordinator;
  std::string metrics = "127.0.0.1:0";
  bool quiet = false;
  std::vector<std::string> command;
};

std::string Get(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

// As everywhere in Weft, an empty value counts as unset.
void SetDefault(const char* name, const std::string& value) {
  if (Get(name).empty() && !value.empty()) setenv(name, value.c_str(), 1);
}

// It must be the same on every host. A scheduler's comes first, since it is the one people know.
// Empty if there is none.
std::string NameFromLauncher() {
  for (const char* name :
       {"WEFT_JOB", "SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID", "FLUX_JOB_ID", "PMIX_NAMESPACE"}) {
    if (!Get(name).empty()) return Get(name);
  }
  if (std::string run = Get("TORCHELASTIC_RUN_ID"); !run.empty() && run != "none") return run;
  if (!Get("MASTER_ADDR").empty()) return absl::StrCat(Get("MASTER_ADDR"), ":", Get("MASTER_PORT"));
  return "";
}

absl::Status SetPluginVariables() {
  for (const char* name : {"NCCL_NET", "NCCL_NET_PLUGIN"}) {
    if (Get(name).empty() || absl::StrContainsIgnoreCase(Get(name), "weft")) continue;
    base::LogWarning(
        absl::StrCat(name, " is ", Get(name), ", so NCCL will not use Weft; unset it"));
    return absl::OkStatus();
  }
  if (Get("NCCL_NET_PLUGIN").empty()) {
    std::error_code error;
    const std::filesystem::path bin =
        std::filesystem::read_symlink("/proc/self/exe", error).parent_path();
    const std::string plugin = bin.parent_path() / "lib/libnccl-net-weft.so";
    if (!std::filesystem::exists(plugin, error)) {
      return absl::FailedPreconditionError(absl::StrCat(
          "there is no ", plugin, "; run the weftctl of a package, or set NCCL_NET_PLUGIN"));
    }
    SetDefault("NCCL_NET_PLUGIN", plugin);
  }
  // Before 2.28, NCCL does not look for the profiler in the net's library.
  if (absl::EndsWith(Get("NCCL_NET_PLUGIN"), ".so"))
    SetDefault("NCCL_PROFILER_PLUGIN", Get("NCCL_NET_PLUGIN"));
  SetDefault("NCCL_NET", "weft");
  SetDefault("NCCL_COLLNET_ENABLE", "1");
  return absl::OkStatus();
}

// A scheduler may be told to warn a job of its end by any of these.
sigset_t PassedOn() {
  sigset_t set = HandledSignals();
  for (const int number : {SIGALRM, SIGURG, SIGXCPU}) sigaddset(&set, number);
  return set;
}

// Passes on signals and keeps the sidecar running, until the child ends. Returns its exit code.
int Supervise(pid_t child, HostSidecar& sidecar) {
  const sigset_t handled = PassedOn();
  Nanos next_check = 0;
  int status = 0;
  // Signals first: one that ended the child may have come here at the same time.
  for (bool ended = false; !ended; ended = waitpid(child, &status, WNOHANG) != 0) {
    siginfo_t info{};
    const timespec pause{.tv_nsec = 500 * kMillisecond};
    const int number = sigtimedwait(&handled, &info, &pause);
    if (number == SIGTERM || number == SIGINT || number == SIGHUP) sidecar.TellStopping();
    // A terminal's signals have reached the child already, but for a hang-up.
    if (number > 0 && number != SIGCHLD && (info.si_code != SI_KERNEL || number == SIGHUP))
      kill(child, number);
    if (number > 0 || base::Now() < next_check) continue;
    if (const absl::Status ensured = sidecar.Ensure().status(); !ensured.ok()) {
      base::LogWarning(ensured.message());
      next_check = base::Now() + 60 * kSecond;
    }
  }
  return ExitCode(status);
}

cli::Outcome Exec(ExecOptions options) {
  if (options.command.empty())
    return absl::InvalidArgumentError("no command; write `weftctl exec -- COMMAND`");
  WEFT_ASSIGN_OR_RETURN(collnet::Settings settings, collnet::ProcessSettings());
  if (const absl::Status status = rpc::ParseHostPort(options.metrics).status(); !status.ok())
    return absl::InvalidArgumentError(absl::StrCat("--metrics: ", status.message()));
  if (options.coordinator.empty()) options.coordinator = settings.coordinator;
  if (!options.coordinator.empty()) {
    if (const absl::Status status = base::CheckHostPort(options.coordinator); !status.ok()) {
      return absl::InvalidArgumentError(
          absl::StrCat("--coordinator '", options.coordinator, "': ", status.message()));
    }
    setenv("WEFT_COORDINATOR", options.coordinator.c_str(), 1);
  }
  settings.job = options.job.empty() ? NameFromLauncher() : options.job;
  if (settings.job.empty()) {
    constexpr char kFix[] = "no launcher names this job; give --job NAME, the same on every host";
    if (settings.world_size.value_or(1) > 1) return absl::InvalidArgumentError(kFix);
    if (!options.coordinator.empty()) base::LogWarning(kFix);
    settings.job = absl::StrCat(settings.node, "-", getpid());
  }
  setenv("WEFT_JOB", settings.job.c_str(), 1);
  SetDefault("WEFT_ATTEMPT", Get("SLURM_RESTART_COUNT"));
  WEFT_RETURN_IF_ERROR(SetPluginVariables());

  (void)std::signal(SIGCHLD, SIG_DFL);  // If it came ignored, no child could be waited for.
  HostSidecar sidecar(settings, {Get("WEFT_SIDECAR"), options.coordinator, options.metrics});
  WEFT_ASSIGN_OR_RETURN(const bool started, sidecar.Ensure());
  setenv("WEFT_SIDECAR", sidecar.socket().c_str(), 1);
  if (started && !options.quiet) {
    std::cerr << base::Printable(absl::StrCat("weftctl: started a sidecar for job ", settings.job,
                                              "; its log is ", sidecar.log())) +
                     "\n";
  }

  sigset_t blocked = PassedOn();
  sigaddset(&blocked, SIGPIPE);
  pthread_sigmask(SIG_BLOCK, &blocked, nullptr);
  const pid_t parent = getpid();
  const pid_t child = fork();
  if (child == 0) Become(options.command, parent);
  if (child < 0) return base::ErrnoError("starting " + options.command[0]);
  return Supervise(child, sidecar);
}

// NOLINTEND(concurrency-mt-unsafe)

}  // namespace

void AddExec(cli::Command weftctl, const Globals& globals) {
  cli::Command exec = weftctl.Subcommand(
      "exec", "Run a trainer or its launcher with the plugin's variables set and a sidecar running",
      "srun weftctl exec -- torchrun --nnodes 4 --nproc-per-node 8 train.py\n"
      "weftctl exec --job llama --coordinator head:7470 -- python train.py");
  auto options = std::make_shared<ExecOptions>();
  exec.Option("--job", options->job, "The job's name; by default WEFT_JOB, or the launcher's");
  exec.Option("--coordinator", options->coordinator,
              "HOST:PORT; by default WEFT_COORDINATOR, or none");
  exec.Option("--metrics", options->metrics, "HOST:PORT for /metrics, if this starts the sidecar");
  exec.Flag("-q,--quiet", options->quiet, "Do not say that a sidecar was started");
  exec.Rest(options->command);
  exec.Action([options, weftctl, &globals] {
    // The option may also stand before the verb.
    if (options->coordinator.empty() && weftctl.Given("--coordinator"))
      options->coordinator = globals.coordinator;
    return Exec(*options);
  });
}

}  // namespace weft::weftctl
