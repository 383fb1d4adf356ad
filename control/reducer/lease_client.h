#ifndef WEFT_CONTROL_REDUCER_LEASE_CLIENT_H_
#define WEFT_CONTROL_REDUCER_LEASE_CLIENT_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "absl/status/status.h"
#include "collnet/group_options.h"

namespace weft::control {

struct LeaseOptions {
  std::string coordinator;  // HOST:PORT.
  std::string job;
  uint64_t group = 0;  // Random.
  int ranks = 0;       // From 1 to kMaxRanks.
};

// Leases reducers for one group, on behalf of its rank 0. A lease lasts as long as the group uses
// it, whatever becomes of this object or of the coordinator.
class LeaseClient {
 public:
  // Does not block.
  explicit LeaseClient(const LeaseOptions& options);
  // Prompt. No callback runs after it.
  ~LeaseClient();

  // What is available now; if nothing is, a refusal says why. Blocks for at most 5 s.
  collnet::ReducerNews Lease();
  // Once: starts a thread that leases reducers as they appear, and passes them on. If Lease has not
  // been called, its answer comes first.
  absl::Status Watch(std::function<void(collnet::ReducerNews)> on_news);

 private:
  class Impl;
  const std::unique_ptr<Impl> impl_;
};

}  // namespace weft::control

#endif  // WEFT_CONTROL_REDUCER_LEASE_CLIENT_H_
