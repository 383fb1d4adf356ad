#ifndef WEFT_CONTROL_KUBERNETES_ACCOUNTS_H_
#define WEFT_CONTROL_KUBERNETES_ACCOUNTS_H_

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <semaphore>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "base/clock.h"

namespace weft::kubernetes {

struct AccountsOptions {
  std::string server;  // https://HOST[:PORT]
  // Has this process's own `token`, and the server's `ca.crt`.
  std::string folder = "/var/run/secrets/kubernetes.io/serviceaccount";
  std::string audience = "weft";
};

// Learns whose a service account's token is, by a TokenReview. Answers are kept, so that a job
// costs the API server a call a minute for each pod, and outlasts its absence. Thread-safe.
class Accounts {
 public:
  // Posts a TokenReview, and returns the answer. Both are JSON.
  using Reviewer = std::function<absl::StatusOr<std::string>(const std::string& review)>;

  static absl::StatusOr<std::unique_ptr<Accounts>> Open(const AccountsOptions& options);
  Accounts(std::string audience, Reviewer reviewer)
      : audience_(std::move(audience)), reviewer_(std::move(reviewer)) {}

  // kUnauthenticated, or kUnavailable if it cannot be told now. It may block for a few seconds
  // on a token that is new.
  absl::StatusOr<std::string> NamespaceOf(std::string_view token, Nanos now);
  // Reviews again the tokens that have been shown since their answers grew old. Call it often.
  void Refresh(Nanos now);

 private:
  struct Entry {
    absl::StatusOr<std::string> answer;
    Nanos answered_at = 0;
    bool wanted = false;
  };

  absl::StatusOr<std::string> Review(std::string_view token);

  const std::string audience_;
  const Reviewer reviewer_;
  // Callers are gRPC's threads, of which only a few may be kept waiting.
  std::counting_semaphore<> reviews_{8};
  std::mutex mutex_;
  std::map<std::string, Entry, std::less<>> entries_;  // By token.
};

}  // namespace weft::kubernetes

#endif  // WEFT_CONTROL_KUBERNETES_ACCOUNTS_H_
