#include "tools/weftctl/host_sidecar.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <functional>
#include <memory>
#include <thread>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/status.h"
#include "base/unix_socket.h"
#include "collnet/agent/messages.h"
#include "control/sidecar/sidecar.h"
#include "tools/cli/daemon.h"

namespace weft::weftctl {
namespace {

constexpr Nanos kPatience = 10 * kSecond;
constexpr std::chrono::milliseconds kPause(10);

enum Byte : uint8_t { kHolders, kServer };

// The lock belongs to the open file, so it passes to a child.
bool Lock(int fd, Byte byte, int type, int command = F_OFD_SETLK) {
  struct flock lock{.l_type = static_cast<int16_t>(type), .l_start = byte, .l_len = 1};
  return fcntl(fd, command, &lock) == 0;
}

// F_RDLCK, F_WRLCK or F_UNLCK, for what others hold.
int Held(int fd, Byte byte) {
  struct flock lock{.l_type = F_WRLCK, .l_start = byte, .l_len = 1};
  return fcntl(fd, F_OFD_GETLK, &lock) == 0 ? lock.l_type : F_UNLCK;
}

int OpenLog(const std::string& path, int flags) {
  return open(path.c_str(), flags | O_RDWR | O_APPEND | O_CLOEXEC | O_NOFOLLOW, 0600);
}

bool Listens(const std::string& socket) { return base::ConnectUnix(socket).ok(); }

std::string OwnFolder() { return absl::StrCat("/tmp/weft-", geteuid()); }

// Whoever could reach the socket could lease reducers with this user's token.
absl::Status MakeOwnFolder() {
  mkdir(OwnFolder().c_str(), 0700);
  struct stat found{};
  if (lstat(OwnFolder().c_str(), &found) != 0) return base::ErrnoError("making " + OwnFolder());
  if (S_ISDIR(found.st_mode) && found.st_uid == geteuid() && (found.st_mode & 077) == 0)
    return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrCat(
      OwnFolder(), " is not a folder of yours alone; remove it, or set WEFT_SIDECAR to a path"));
}

// A launcher waits until every copy of its pipes has closed.
void KeepOnly(int log) {
  dup2(log, STDERR_FILENO);
  dup2(STDERR_FILENO, STDOUT_FILENO);
  dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
  std::vector<int> others;
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd", ignored)) {
    if (int fd = 0; absl::SimpleAtoi(entry.path().filename().string(), &fd) && fd > STDERR_FILENO)
      others.push_back(fd);
  }
  for (const int fd : others) close(fd);
}

}  // namespace

std::string OwnSidecarSocket(const collnet::Settings& settings, const std::string& coordinator) {
  const auto whole = [](const std::string& path) {
    std::error_code ignored;
    return std::filesystem::absolute(path, ignored).string();
  };
  // A job whose data plane is in the sidecar could not outlive one that another job's end kills.
  const std::string key =
      absl::StrCat(coordinator, "\n", whole(settings.tls_dir), "\n", whole(settings.ca_file), "\n",
                   whole(settings.token_file), "\n", settings.sidecar_progress ? settings.job : "");
  return absl::StrCat(OwnFolder(), "/", absl::Hex(std::hash<std::string>()(key)), ".sock");
}

HostSidecar::HostSidecar(const collnet::Settings& settings, Options options)
    : settings_(settings), options_(std::move(options)) {
  if (!options_.socket.empty()) return;
  options_.socket = Listens(settings.sidecar) ? settings.sidecar
                                              : OwnSidecarSocket(settings, options_.coordinator);
}

// It may be called again: a cleaner of /tmp may have removed the folder, or the log.
absl::Status HostSidecar::Hold() {
  if (struct stat file{}; hold_.valid() && fstat(hold_.get(), &file) == 0 && file.st_nlink > 0)
    return absl::OkStatus();
  const bool listens = Listens(socket());
  if (socket().starts_with('@')) {
    return listens ? absl::OkStatus()
                   : absl::InvalidArgumentError(
                         absl::StrCat("no sidecar listens on ", socket(),
                                      "; start one, or set WEFT_SIDECAR to a path"));
  }
  const std::filesystem::path folder = std::filesystem::path(log()).parent_path();
  if (folder == OwnFolder()) WEFT_RETURN_IF_ERROR(MakeOwnFolder());
  std::error_code ignored;  // Opening fails, and says why.
  std::filesystem::create_directories(folder, ignored);
  base::Fd file(OpenLog(log(), listens ? 0 : O_CREAT));
  if (listens && !file.valid()) return absl::OkStatus();
  if (!file.valid() || !Lock(file.get(), kHolders, F_RDLCK, F_OFD_SETLKW)) {
    return absl::FailedPreconditionError(
        absl::StrCat(base::ErrnoError("locking " + log()).message(),
                     "; unset WEFT_SIDECAR, or give a path of your own"));
  }
  hold_ = std::move(file);
  return absl::OkStatus();
}

HostSidecar::~HostSidecar() {
  if (!hold_.valid()) return;
  Lock(hold_.get(), kHolders, F_UNLCK);
  const Nanos deadline = base::Now() + kPatience;
  while (Held(hold_.get(), kServer) != F_UNLCK && Held(hold_.get(), kHolders) != F_RDLCK &&
         base::Now() < deadline) {
    std::this_thread::sleep_for(kPause);
  }
}

absl::StatusOr<bool> HostSidecar::Ensure() {
  WEFT_RETURN_IF_ERROR(Hold());
  bool started = false;
  const Nanos deadline = base::Now() + kPatience;
  for (; hold_.valid() && !Listens(socket()); std::this_thread::sleep_for(kPause)) {
    if (base::Now() > deadline || (started && Held(hold_.get(), kServer) == F_UNLCK)) {
      std::string said;
      std::getline(std::ifstream(log()), said, '\0');
      return absl::UnavailableError(absl::StrCat("the sidecar did not start; ", log(),
                                                 " says: ", absl::StripAsciiWhitespace(said)));
    }
    if (started) continue;
    WEFT_ASSIGN_OR_RETURN(started, Spawn());
  }
  return started;
}

void HostSidecar::TellStopping() const {
  if (const absl::StatusOr<base::Fd> door = base::ConnectUnix(socket()); door.ok())
    base::SendPacket(*door, agent::Encode(agent::Stopping{settings_.job, getpid()})).IgnoreError();
}

absl::StatusOr<bool> HostSidecar::Spawn() {
  // Not a base::Fd, which would not survive the fork.
  const int file = OpenLog(log(), O_CREAT);
  if (file < 0) return base::ErrnoError("opening " + log());
  absl::StatusOr<bool> started = Lock(file, kServer, F_WRLCK) && ftruncate(file, 0) == 0;
  if (*started) {
    // Twice, so that it is no child of this process, and in no session that a launcher signals.
    const pid_t child = fork();
    if (child == 0 && setsid() >= 0 && fork() == 0) Serve(file);
    if (child == 0) _exit(0);
    if (child < 0) started = base::ErrnoError("starting the sidecar");
    if (child > 0) waitpid(child, nullptr, 0);
  }
  close(file);
  return started;
}

void HostSidecar::Serve(int log) const {
  KeepOnly(log);
  prctl(PR_SET_NAME, "weft-sidecar");
  // It serves all of the host's tasks, and not only the one whose CPUs it has inherited.
  cpu_set_t every_cpu;
  std::memset(&every_cpu, 0xff, sizeof(every_cpu));
  sched_setaffinity(0, sizeof(every_cpu), &every_cpu);
  setenv("FI_HMEM", "system", /*replace=*/0);  // NOLINT(concurrency-mt-unsafe): as weftd does.
  // A launcher signals all of a job's processes, and this one must still report how they end.
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, nullptr);
  cli::RaiseDescriptorLimit();
  control::SidecarOptions options{.socket = socket(),
                                  .coordinator = options_.coordinator,
                                  .metrics = options_.metrics,
                                  .pod = settings_.pod,
                                  .expected_ranks = 0,
                                  .host = collnet::ToHostOptions(settings_)};
  absl::StatusOr<std::unique_ptr<control::Sidecar>> sidecar = control::Sidecar::Start(options);
  if (absl::IsUnavailable(sidecar.status())) {
    // Another user's sidecar may have the port, and that is no reason to fail a job.
    base::LogWarning(sidecar.status().message());
    options.metrics = control::SidecarOptions().metrics;
    sidecar = control::Sidecar::Start(options);
  }
  if (!sidecar.ok()) {
    base::LogError(sidecar.status().message());
    _exit(1);
  }
  cli::Daemon::Announce("metrics", (*sidecar)->metrics_address());
  while (!Lock(STDERR_FILENO, kHolders, F_WRLCK, F_OFD_SETLKW) && errno == EINTR) continue;
  base::LogInfo((*sidecar)->Totals());
  sidecar->reset();
  _exit(0);
}

}  // namespace weft::weftctl
