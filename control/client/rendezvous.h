#ifndef WEFT_CONTROL_CLIENT_RENDEZVOUS_H_
#define WEFT_CONTROL_CLIENT_RENDEZVOUS_H_

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/clock.h"
#include "transport/contact.h"

namespace weft::control {

struct RendezvousOptions {
  std::string coordinator;  // HOST:PORT.
  // Ranks that agree on these three meet. `attempt` may be empty.
  std::string job;
  std::string attempt;
  std::string name;
  int rank = 0;
  int size = 0;
  transport::Contact contact;
  Nanos timeout = 300 * kSecond;
  // May be empty. Asked ten times a second; the call then ends with kAborted.
  std::function<bool()> cancelled;
  // For MeetByExchange, or else empty. As weft_exchange in weft.h.
  std::function<int(const void* mine, void* all, size_t bytes)> exchange;
};

struct Membership {
  // Random, never 0, and the same on every rank.
  uint64_t group_id = 0;
  // In rank order, this rank included.
  std::vector<transport::Contact> contacts;
};

// Blocks until all ranks have called it. The coordinator may start later, or restart meanwhile.
// Thread-safe, and keeps no connection once it returns.
//
// Errors: kInvalidArgument, kFailedPrecondition (a duplicate rank, or another size), kUnimplemented
// (no common wire version), kResourceExhausted, and kDeadlineExceeded, which lists the missing
// ranks or says why the coordinator was not reached.
absl::StatusOr<Membership> Rendezvous(const RendezvousOptions& options);

}  // namespace weft::control

#endif  // WEFT_CONTROL_CLIENT_RENDEZVOUS_H_
