#ifndef WEFT_COLLNET_ENGINE_LEASE_H_
#define WEFT_COLLNET_ENGINE_LEASE_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "collnet/engine/owner.h"
#include "collnet/plan/staging.h"
#include "metrics/group_observer.h"
#include "transport/network.h"
#include "transport/task.h"

namespace weft::collnet {

// A reducer's side of one group: an Owner with no data of its own. It knows no plan. It reduces
// whenever the oldest contributions of all ranks are for the same chunk, and otherwise waits.
// Belongs to one progress loop, or to the simulation, which must poll it after its network.
class Lease final : public transport::Task {
 public:
  // `network` must outlive the lease.
  static absl::StatusOr<std::unique_ptr<Lease>> Open(transport::Network& network, int ranks,
                                                     Staging staging);

  // What each rank dials, with its rank as its seat.
  const transport::Contact& contact() const { return port_->contact(); }
  // Tells the group what bandwidth to plan with. 0 asks it to leave.
  void SetGrant(uint32_t mbps);
  // Whether the group has gone, or never came. The lease can then be destroyed.
  bool ended() const { return ended_; }

  // Input bytes of one rank that have been reduced.
  uint64_t reduced_bytes() const { return reduced_bytes_; }
  metrics::Traffic traffic() const;

  bool Poll() override;
  void Tick() override;

 private:
  struct Rank {
    std::unique_ptr<transport::Connection> connection;
    bool gone = false;
  };

  Lease() = default;
  void Control();
  // Returns the chunk's size, if there was one.
  std::optional<size_t> ReduceOne();

  std::unique_ptr<transport::Port> port_;
  std::vector<Rank> ranks_;
  std::optional<Owner> owner_;  // Once every rank has a channel.
  uint32_t max_chunk_ = 0;
  uint64_t events_seen_ = 0;
  uint64_t reduced_bytes_ = 0;
  std::optional<uint32_t> grant_;
  int ticks_ = 0;
  bool ended_ = false;
};

}  // namespace weft::collnet

#endif  // WEFT_COLLNET_ENGINE_LEASE_H_
