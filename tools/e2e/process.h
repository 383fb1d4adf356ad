// Child processes for tests and benchmarks. Programs are named by their path among the runfiles,
// such as "tools/weftd/weftd", or found on PATH.
#ifndef WEFT_TOOLS_E2E_PROCESS_H_
#define WEFT_TOOLS_E2E_PROCESS_H_

#include <sys/types.h>

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/clock.h"
#include "base/fd.h"

namespace weft::e2e {

// Long enough for a loaded machine.
inline constexpr Nanos kPatience = 30 * kSecond;

using Environment = std::map<std::string, std::string>;

// Polls until `condition` holds. Returns false if it never did.
bool Eventually(const std::function<bool()>& condition, Nanos timeout = kPatience);

// A child in a process group of its own, which is killed with this object, or when the thread that
// started it ends. Its output is kept in memory, so it never blocks on a full pipe.
class Process {
 public:
  static constexpr int kStillRunning = -1;

  // The child gets this process's variables, less Weft's and RANK and WORLD_SIZE, then
  // WEFT_IFNAME=lo, then `environment`, in which an empty value unsets. If it cannot be started, it
  // ends with 127.
  explicit Process(std::vector<std::string> argv, const Environment& environment = {});
  Process(Process&& other) noexcept;
  ~Process();

  pid_t pid() const { return pid_; }
  // To the child alone. Does nothing once it has been waited for.
  void Signal(int number) const;
  // To its stdin.
  void Write(std::string_view text) const;
  void CloseInput() { input_.Close(); }

  // The exit code, 128 plus the signal that killed it, or kStillRunning.
  int Wait(Nanos timeout = kPatience);

  // What it has written so far.
  std::string out() const;
  std::string err() const;
  std::string output() const { return out() + err(); }
  // Waits for a whole line of either stream that holds `text`, and returns what follows `text` on
  // it. Nothing if the child ends first, or the time runs out.
  std::optional<std::string> Await(std::string_view text, Nanos timeout = kPatience);

 private:
  pid_t pid_ = -1;
  int code_ = kStillRunning;
  base::Fd input_;
  base::Fd out_;
  base::Fd err_;
};

struct Result {
  int code = Process::kStillRunning;
  std::string out;
  std::string err;
};

// Runs a program to its end, with empty input.
Result Run(std::vector<std::string> argv, const Environment& environment = {},
           Nanos timeout = kPatience);

}  // namespace weft::e2e

#endif  // WEFT_TOOLS_E2E_PROCESS_H_
