#ifndef WEFT_CONTROL_RPC_GATE_H_
#define WEFT_CONTROL_RPC_GATE_H_

#include <cstdint>
#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "base/clock.h"
#include "control/rpc/scope.h"
#include "metrics/report.h"

namespace grpc {
class ServerContextBase;
}  // namespace grpc

namespace weft::rpc {

// A *member's* token is a job's, or that of a pod's service account. It is good within its Scope.
enum class Right : uint8_t {
  kMember,  // Join, lease and report: a member's token.
  kRead,    // That, or the `read` or `act` token.
  kAbort,   // A service account's token, or the `act` token.
  kAct,     // The `act` token.
  kReduce,  // The `reducer` token.
};

// Decides who may make a call, by the token that comes with it. Thread-safe.
class Gate {
 public:
  struct Options {
    // Has a file for each of the tokens `read`, `act` and `reducer`, and `job-key`, from which
    // jobs' tokens are derived. A missing file grants nothing. If this is empty, anyone may do
    // anything,
    std::string tokens;
    // unless this is set and the process has a token: then whoever shows that may read.
    bool guard_with_own_token = false;
    int calls_per_second = 20000;  // For each token.
    // If set, service accounts' tokens are taken too, and need no client certificate. It gives a
    // token's namespace, and may block for a few seconds. Thread-safe.
    std::function<absl::StatusOr<std::string>(std::string_view token)> namespace_of;
  };

  // Checks the files, which are then read again each second.
  static absl::Status Check(const Options& options);
  static absl::StatusOr<std::string> TokenOfJob(const std::string& tokens, std::string_view job);

  explicit Gate(Options options) : options_(std::move(options)) {}

  bool open() const;
  bool takes_accounts() const { return options_.namespace_of != nullptr; }
  // `job` is as the caller gave it. If it is empty, keeping to the scope is up to the service.
  // kUnauthenticated, kPermissionDenied, kResourceExhausted, or kUnavailable if it is worth a
  // retry.
  absl::StatusOr<Scope> Admit(const grpc::ServerContextBase& context, Right right,
                              std::string_view job = "");
  void Collect(metrics::Report& report);

 private:
  struct Holder {
    std::string role;  // A file's name, "job" or "account".
    Scope scope;

    auto operator<=>(const Holder&) const = default;
  };

  absl::StatusOr<Holder> Authenticate(const grpc::ServerContextBase& context);
  // Both need mutex_.
  void Refresh();
  absl::StatusOr<Holder> Identify(std::string_view token) const;

  const Options options_;
  std::mutex mutex_;
  Nanos refreshed_at_ = 0;
  std::map<std::string, std::string> secrets_;  // By file.
  std::map<Holder, int> calls_;                 // Since the last refresh.
  std::map<std::string, uint64_t> refused_ = {{"token", 0}, {"right", 0}, {"rate", 0}};
};

}  // namespace weft::rpc

#endif  // WEFT_CONTROL_RPC_GATE_H_
