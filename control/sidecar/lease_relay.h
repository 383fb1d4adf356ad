#ifndef WEFT_CONTROL_SIDECAR_LEASE_RELAY_H_
#define WEFT_CONTROL_SIDECAR_LEASE_RELAY_H_

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "base/process.h"
#include "collnet/agent/messages.h"
#include "control/reducer/lease_client.h"

namespace weft::control {

// Leases reducers for processes that have no gRPC. No call here waits for the coordinator. One
// thread at a time.
class LeaseRelay {
 public:
  // Called on the requests' threads.
  using Deliver = std::function<void(uint64_t incarnation, agent::LeaseNews news)>;

  // `coordinator` may be empty.
  LeaseRelay(std::string coordinator, Deliver deliver)
      : coordinator_(std::move(coordinator)), deliver_(std::move(deliver)) {}

  absl::Status Begin(uint64_t incarnation, const std::string& job,
                     const agent::LeaseRequest& request);
  // These two wait for a delivery that is under way.
  void End(uint64_t incarnation, uint64_t group_id) { clients_.erase({incarnation, group_id}); }
  void EndAll(uint64_t incarnation);

 private:
  const uint64_t node_ = base::RandomWord();  // Tells this node's devices from another's.
  const std::string coordinator_;
  const Deliver deliver_;
  std::map<std::pair<uint64_t, uint64_t>, std::shared_ptr<LeaseClient>>
      clients_;  // By incarnation and group.
};

}  // namespace weft::control

#endif  // WEFT_CONTROL_SIDECAR_LEASE_RELAY_H_
