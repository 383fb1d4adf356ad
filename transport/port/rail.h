#ifndef WEFT_TRANSPORT_PORT_RAIL_H_
#define WEFT_TRANSPORT_PORT_RAIL_H_

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "transport/fabric/endpoint.h"
#include "transport/port/worker.h"

namespace weft::transport {

// One of a port's endpoints, which can be closed and opened again. Belongs to the port's loop.
class Rail {
 public:
  // `device` is an index into the discovery's candidates. `worker` must outlive the rail and its
  // regions.
  Rail(Worker& worker, size_t device) : worker_(worker), device_(device) {}

  absl::Status Open(int peers, bool dispensable);
  // On return the provider touches no memory, and the lanes are gone.
  void Close();
  bool open() const { return endpoint_ != nullptr; }

  // The rest need it to be open, except for Poll, Tick and PrepareSleep. All are as on Endpoint.
  const Endpoint::Name& name() const { return endpoint_->name(); }
  std::string Protocol() const { return endpoint_->Protocol(); }
  absl::StatusOr<Lane*> AddLane(int peer_index, const Endpoint::Name& peer, int index_there);
  absl::StatusOr<std::shared_ptr<Region>> Register(const Memory& memory, uint64_t access) {
    return endpoint_->Register(memory, access);
  }
  // Warns, once, if the kernel would send to `peer` by another interface than this rail's.
  void CheckRoute(const base::Address& peer);
  // Whether its regions die with the endpoint.
  bool binds_regions() const { return domain_->HasMode(FI_MR_ENDPOINT); }
  bool Copy(const Region& from, std::span<const std::byte> source, const Region& to,
            std::byte* target, std::atomic<CopyState>& outcome);
  bool Poll() { return in_use_ && endpoint_->Poll(); }
  void Tick() {
    if (open()) endpoint_->Tick();
  }
  void PrepareSleep(SleepPlan& plan) {
    if (in_use_) endpoint_->PrepareSleep(plan);
  }

 private:
  Worker& worker_;
  const size_t device_;
  Domain* domain_ = nullptr;
  EndpointQuota::Permit permit_;  // Kept while it is closed, so that it can open again.
  std::unique_ptr<Endpoint> endpoint_;
  bool misrouted_ = false;
  bool in_use_ = false;  // Polling an endpoint can cost a system call.
};

}  // namespace weft::transport

#endif  // WEFT_TRANSPORT_PORT_RAIL_H_
