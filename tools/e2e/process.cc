#include "tools/e2e/process.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <csignal>
#include <thread>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"

namespace weft::e2e {
namespace {

Environment Inherited() {
  Environment all;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::pair<std::string, std::string> variable =
        absl::StrSplit(*entry, absl::MaxSplits('=', 1));
    const std::string& name = variable.first;
    if (!name.starts_with("WEFT_") && name != "RANK" && name != "WORLD_SIZE") all.insert(variable);
  }
  return all;
}

std::vector<std::string> Assignments(Environment environment) {
  environment.emplace("WEFT_IFNAME", "lo");
  environment.merge(Inherited());
  std::vector<std::string> assignments;
  for (const auto& [name, value] : environment) {
    if (!value.empty()) assignments.push_back(absl::StrCat(name, "=", value));
  }
  return assignments;
}

std::vector<char*> Pointers(std::vector<std::string>& words) {
  std::vector<char*> pointers(words.size() + 1);
  for (size_t i = 0; i < words.size(); ++i) pointers[i] = words[i].data();
  return pointers;
}

int NewLog() {
  const int fd = memfd_create("output", MFD_CLOEXEC);
  fcntl(fd, F_SETFL, O_APPEND);
  return fd;
}

std::string ReadAll(const base::Fd& file) {
  std::string text;
  std::array<char, 16384> block{};
  for (ssize_t size = 0;
       (size = pread(file.get(), block.data(), block.size(), std::ssize(text))) > 0;) {
    text.append(block.data(), size);
  }
  return text;
}

}  // namespace

bool Eventually(const std::function<bool()>& condition, Nanos timeout) {
  const Nanos start = base::Now();
  while (!condition()) {
    const Nanos waited = base::Now() - start;
    if (waited >= timeout) return false;
    std::this_thread::sleep_for(
        std::chrono::nanoseconds(std::min(kMillisecond + waited / 4, 50 * kMillisecond)));
  }
  return true;
}

Process::Process(std::vector<std::string> argv, const Environment& environment) {
  std::vector<std::string> assignments = Assignments(environment);
  const std::vector<char*> words = Pointers(argv);
  const std::vector<char*> variables = Pointers(assignments);
  const std::string complaint = absl::StrCat("cannot run ", argv[0], "\n");
  // Plain descriptors until after the fork, which an base::Fd would not survive. The input is a
  // socket so that writing to a dead child raises no signal.
  std::array<int, 2> input = {-1, -1};
  socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, input.data());
  const std::array<int, 3> standard = {input[0], NewLog(), NewLog()};
  pid_ = fork();
  if (pid_ == 0) {
    setpgid(0, 0);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    for (int fd = 0; fd < 3; ++fd) dup2(standard[fd], fd);
    for (const int number : {SIGINT, SIGQUIT, SIGPIPE}) (void)std::signal(number, SIG_DFL);
    execvpe(words[0], words.data(), variables.data());
    std::ignore = write(STDERR_FILENO, complaint.data(), complaint.size());
    _exit(127);
  }
  if (pid_ < 0) code_ = 127;
  if (pid_ > 0) setpgid(pid_, pid_);
  close(input[0]);
  input_ = base::Fd(input[1]);
  out_ = base::Fd(standard[1]);
  err_ = base::Fd(standard[2]);
}

Process::Process(Process&& other) noexcept
    : pid_(std::exchange(other.pid_, -1)),
      code_(other.code_),
      input_(std::move(other.input_)),
      out_(std::move(other.out_)),
      err_(std::move(other.err_)) {}

Process::~Process() {
  if (pid_ <= 0) return;
  kill(-pid_, SIGKILL);
  kill(pid_, SIGKILL);
  waitpid(pid_, nullptr, 0);
}

void Process::Signal(int number) const {
  if (code_ == kStillRunning) kill(pid_, number);
}

void Process::Write(std::string_view text) const {
  send(input_.get(), text.data(), text.size(), MSG_NOSIGNAL);
}

int Process::Wait(Nanos timeout) {
  Eventually(
      [&] {
        // Left unreaped, the child keeps its id and its group's from being reused.
        siginfo_t info{};
        if (code_ == kStillRunning &&
            waitid(P_PID, pid_, &info, WEXITED | WNOHANG | WNOWAIT) == 0 && info.si_pid != 0) {
          code_ = info.si_status + (info.si_code == CLD_EXITED ? 0 : 128);
        }
        return code_ != kStillRunning;
      },
      timeout);
  return code_;
}

std::string Process::out() const { return ReadAll(out_); }

std::string Process::err() const { return ReadAll(err_); }

std::optional<std::string> Process::Await(std::string_view text, Nanos timeout) {
  std::optional<std::string> rest;
  Eventually(
      [&] {
        const bool ended = Wait(0) != kStillRunning;
        for (const std::string& stream : {out(), err()}) {
          const size_t at = stream.find(text);
          const size_t end = stream.find('\n', at);
          if (end == std::string::npos) continue;
          const size_t from = std::min(at + text.size(), end);
          rest = stream.substr(from, end - from);
          return true;
        }
        return ended;
      },
      timeout);
  return rest;
}

Result Run(std::vector<std::string> argv, const Environment& environment, Nanos timeout) {
  Process process(std::move(argv), environment);
  process.CloseInput();
  const int code = process.Wait(timeout);
  return {code, process.out(), process.err()};
}

}  // namespace weft::e2e
