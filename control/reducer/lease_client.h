#ifndef WEFT_CONTROL_REDUCER_LEASE_CLIENT_H_
#define WEFT_CONTROL_REDUCER_LEASE_CLIENT_H_

#include <cstdint>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "base/versions.h"
#include "collnet/group_options.h"
#include "transport/contact.h"

namespace weft::control {

struct LeaseOptions {
  std::string coordinator;  // HOST:PORT.
  std::string job;
  uint64_t group = 0;  // Random.
  int ranks = 0;       // From 1 to kMaxRanks.
  int strands = 1;
  base::Versions wire_versions = transport::kWireVersions;  // The group's.
  uint32_t link_mbps = 0;                                   // Of one rank, or 0.
  uint64_t link = 0;                                        // As in v1::LeaseRequest.
};

// Leases reducers for one group, on behalf of its rank 0. A lease lasts as long as the group uses
// it, whatever becomes of this object or of the coordinator.
class LeaseClient {
 public:
  // Does not block. On a thread of its own, `handler` gets what is available now, within 5 s; if
  // nothing is and the group holds nothing, a refusal says why. Later it gets reducers as they
  // appear.
  static absl::StatusOr<std::shared_ptr<LeaseClient>> Start(const LeaseOptions& options,
                                                            collnet::NewsHandler handler);
  // Prompt. The handler does not run after it.
  ~LeaseClient();

 private:
  class Impl;

  explicit LeaseClient(const LeaseOptions& options);

  const std::unique_ptr<Impl> impl_;
};

}  // namespace weft::control

#endif  // WEFT_CONTROL_REDUCER_LEASE_CLIENT_H_
