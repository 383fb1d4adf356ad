#ifndef WEFT_CONTROL_SIDECAR_LEASE_RELAY_H_
#define WEFT_CONTROL_SIDECAR_LEASE_RELAY_H_

#include <cstdint>
#include <functional>
#include <list>
#include <memory>
#include <string>

#include "absl/status/status.h"
#include "collnet/agent/messages.h"

namespace weft::control {

// Leases reducers for processes that have no gRPC. Each request has a thread, so no call here waits
// for the coordinator, except the destructor. One thread at a time.
class LeaseRelay {
 public:
  // Called on the requests' threads.
  using Deliver = std::function<void(uint64_t incarnation, agent::LeaseNews news)>;

  // `coordinator` may be empty.
  LeaseRelay(std::string coordinator, Deliver deliver);
  ~LeaseRelay();

  absl::Status Begin(uint64_t incarnation, const std::string& job,
                     const agent::LeaseRequest& request);
  void End(uint64_t incarnation, uint64_t group_id);
  void EndAll(uint64_t incarnation);

 private:
  class Request;

  const std::string coordinator_;
  const Deliver deliver_;
  std::list<std::unique_ptr<Request>> requests_;
};

}  // namespace weft::control

#endif  // WEFT_CONTROL_SIDECAR_LEASE_RELAY_H_
