#ifndef WEFT_TRANSPORT_PORT_RAIL_H_
#define WEFT_TRANSPORT_PORT_RAIL_H_

#include <memory>
#include <mutex>
#include <string>

#include "absl/status/statusor.h"
#include "transport/fabric/endpoint.h"
#include "transport/port/relay.h"
#include "transport/port/worker.h"

namespace weft::transport {

// One of a port's endpoints. It belongs to the port's loop, though a helper's may poll it.
class Rail {
 public:
  // `owner` must outlive the rail and its regions. `helper` may be null.
  Rail(Worker& owner, std::shared_ptr<Worker> helper, size_t device)
      : worker_(helper != nullptr ? *helper : owner), helper_(std::move(helper)), device_(device) {}
  ~Rail() { Close(); }

  // May be called again after Close.
  absl::Status Open(int peers, base::PortRange ports);
  // On return the provider touches no memory, and the lanes are gone.
  void Close();
  bool open() const { return endpoint_ != nullptr; }

  // The rest need it to be open, except for Poll and PrepareSleep. All are as on Endpoint.
  const Endpoint::Name& name() const { return endpoint_->name(); }
  std::string Protocol() const { return endpoint_->Protocol(); }
  absl::StatusOr<Lane*> AddLane(int peer_index, const Endpoint::Name& peer, int index_there);
  absl::StatusOr<std::shared_ptr<Region>> Register(const Memory& memory, uint64_t access);
  // Whether its regions die with the endpoint.
  bool binds_regions() const { return domain_->HasMode(FI_MR_ENDPOINT); }
  bool Copy(const Region& from, std::span<const std::byte> source, const Region& to,
            std::byte* target, std::atomic<CopyState>& outcome);
  bool Poll() { return in_use_ && (relay_ != nullptr ? relay_->Deliver() : endpoint_->Poll()); }
  void PrepareSleep(SleepPlan& plan);

 private:
  std::unique_lock<Loop> Lock() const {
    return helper_ != nullptr ? std::unique_lock(helper_->loop()) : std::unique_lock<Loop>();
  }

  Worker& worker_;  // Whose domain it uses.
  const std::shared_ptr<Worker> helper_;
  const size_t device_;
  Domain* domain_ = nullptr;
  std::unique_ptr<Endpoint> endpoint_;
  std::unique_ptr<Relay> relay_;
  bool in_use_ = false;  // Polling an endpoint can cost a system call.
};

}  // namespace weft::transport

#endif  // WEFT_TRANSPORT_PORT_RAIL_H_
