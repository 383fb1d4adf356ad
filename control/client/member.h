#ifndef WEFT_CONTROL_CLIENT_MEMBER_H_
#define WEFT_CONTROL_CLIENT_MEMBER_H_

#include <cstdint>
#include <memory>

#include "absl/status/status.h"
#include "collnet/communicator.h"
#include "collnet/settings.h"
#include "control/client/process_state.h"
#include "control/client/rendezvous.h"
#include "control/client/weft.h"
#include "control/reducer/lease_client.h"
#include "transport/os/fd.h"

namespace weft::control {

// This process as one rank of one group: how it joins, and what it holds until it leaves.
class Member {
 public:
  Member() = default;
  Member(const Member&) = delete;
  Member& operator=(const Member&) = delete;
  ~Member();

  // Blocks until the group is connected. Call it once; the rest needs it to have succeeded, and is
  // then thread-safe. `config` may be null.
  absl::Status Join(const weft_config* config);

  int rank() const { return options_.rank; }
  int size() const { return options_.size; }
  // If so, this object belongs to the parent and nothing else in it may be touched.
  bool in_forked_child() const { return os::ForkGeneration() != fork_generation_; }
  collnet::Communicator& communicator() const { return *communicator_; }

  // Marks the end of a training step.
  void Step() { agent_->page().Step(os::Now()); }

 private:
  absl::StatusOr<Membership> Meet();

  ProcessState* process_ = nullptr;
  agent::Agent* agent_ = nullptr;
  RendezvousOptions options_;
  uint32_t fork_generation_ = os::ForkGeneration();
  std::unique_ptr<metrics::GroupRecorder> recorder_;
  // After what its GroupOptions point to, and before what calls it from other threads.
  std::unique_ptr<collnet::Communicator> communicator_;
  agent::Agent::Registration on_abort_;
  std::unique_ptr<LeaseClient> leases_;  // On rank 0.
};

}  // namespace weft::control

#endif  // WEFT_CONTROL_CLIENT_MEMBER_H_
