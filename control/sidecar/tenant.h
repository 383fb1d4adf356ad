#ifndef WEFT_CONTROL_SIDECAR_TENANT_H_
#define WEFT_CONTROL_SIDECAR_TENANT_H_

#include <atomic>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "base/fd.h"
#include "base/memory.h"
#include "collnet/agent/tenancy.h"
#include "control/client/local_plane.h"
#include "control/sidecar/exchanges.h"

namespace weft::control {

// One communicator that the sidecar runs for a process. It trusts nothing that the process says or
// writes.
class Tenant {
 public:
  // All are called on the thread that calls Serve.
  struct Parts {
    std::string coordinator;
    std::function<absl::StatusOr<transport::Host*>()> host;
    // Takes from the process's memory budget, or with a negative amount gives back.
    std::function<absl::Status(int64_t bytes)> charge;
  };

  Tenant(base::Fd socket, agent::tenancy::Join join, Parts parts)
      : socket_(std::move(socket)), join_(std::move(join)), parts_(std::move(parts)) {}

  // Blocks until the process has left or died, and all that it held is free.
  void Serve(const base::Fd& page);
  // From any thread: fails the group, and makes Serve return soon.
  void Evict();

 private:
  using Reply = agent::tenancy::Reply;

  absl::StatusOr<Reply> Join(const base::Fd& page);
  // Returns whether the process left in good order.
  bool ServeRequests();
  void Answer(const absl::StatusOr<Reply>& reply, const base::Fd* fd = nullptr) const;
  void Handle(const agent::tenancy::Connect& request);
  void Handle(const agent::tenancy::OpenFifo& request);
  void Handle(const agent::tenancy::Allocate& request);
  void Handle(const agent::tenancy::Free& request);
  void Handle(const agent::tenancy::ObservePairs& request);
  void Handle(const agent::tenancy::Exchange& request);
  void Handle(const agent::tenancy::Abort& request);
  void Handle(const agent::tenancy::Leave& /*request*/) {}
  metrics::GroupRecorder& Recorder(uint64_t slot, metrics::Role role);
  absl::Status Charge(int64_t bytes);

  const base::Fd socket_;
  const agent::tenancy::Join join_;
  const Parts parts_;
  int64_t charged_ = 0;
  bool served_ = false;
  base::Mapping page_;
  std::vector<std::unique_ptr<metrics::GroupRecorder>> recorders_;  // The group's, then the FIFOs'.
  Exchanges exchanges_;  // On the group's loop, once connected.
  size_t fifos_ = 0;
  bool observes_pairs_ = false;
  bool connected_ = false;
  std::map<uint64_t, std::span<std::byte>> buffers_;  // Changed only with the loop locked.
  std::mutex mutex_;                                  // For Evict's use of the plane.
  std::unique_ptr<LocalPlane> plane_;
};

}  // namespace weft::control

#endif  // WEFT_CONTROL_SIDECAR_TENANT_H_
