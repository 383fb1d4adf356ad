#ifndef WEFT_TRANSPORT_PORT_ENDPOINT_QUOTA_H_
#define WEFT_TRANSPORT_PORT_ENDPOINT_QUOTA_H_

#include <atomic>
#include <memory>

#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"

namespace weft::transport {

// Bounds the endpoints that all of a process's ports have open. Thread-safe.
class EndpointQuota {
 public:
  struct GiveBack {
    void operator()(EndpointQuota* quota) const { --quota->taken_; }
  };
  // The right to one endpoint. It must not outlive the quota.
  using Permit = std::unique_ptr<EndpointQuota, GiveBack>;

  explicit EndpointQuota(int most) : most_(most) {}

  // The last quarter is kept for ports that a group cannot do without.
  absl::StatusOr<Permit> Take(bool dispensable) {
    const int taken = ++taken_;
    Permit permit(this);
    if (taken <= most_ - (dispensable ? most_ / 4 : 0)) return permit;
    return absl::ResourceExhaustedError(
        absl::StrCat("this process has ", taken - 1, " endpoints open, of at most ", most_,
                     "; each can pin 110 MB, so destroy communicators that it no longer needs, "
                     "or raise WEFT_ENDPOINTS"));
  }

 private:
  const int most_;
  std::atomic<int> taken_{0};
};

}  // namespace weft::transport

#endif  // WEFT_TRANSPORT_PORT_ENDPOINT_QUOTA_H_
