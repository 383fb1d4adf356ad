#ifndef WEFT_TOOLS_WEFTCTL_KEEPER_H_
#define WEFT_TOOLS_WEFTCTL_KEEPER_H_

#include <sys/types.h>

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/clock.h"
#include "base/fd.h"

namespace weft::weftctl {

struct KeeperOptions {
  std::vector<std::string> command;
  int ranks = 1;
  Nanos grace = 5 * kSecond;
};

struct Variable {
  std::string name;
  std::string value;

  void Fields(auto& visit) { visit(name, value); }
};

// A process between weftctl and the ranks. It adopts their orphans, and kills everything below it
// when the ranks have ended or weftctl has, even by SIGKILL. If the keeper is killed instead,
// weftctl does the same.
class Keeper {
 public:
  // Call before any thread exists. From here on the signals that Run passes on are blocked.
  static absl::StatusOr<std::unique_ptr<Keeper>> Fork(const KeeperOptions& options);
  // Kills every descendant of this process.
  ~Keeper();

  // Starts the ranks, with these variables and their rank's, and passes on signals until they have
  // ended. Returns the exit code of the first to fail, or 128 plus the signal that killed it.
  absl::StatusOr<int> Run(const std::vector<Variable>& environment);

 private:
  Keeper(pid_t pid, base::Fd socket) : pid_(pid), socket_(std::move(socket)) {}

  const pid_t pid_;
  const base::Fd socket_;
};

}  // namespace weft::weftctl

#endif  // WEFT_TOOLS_WEFTCTL_KEEPER_H_
