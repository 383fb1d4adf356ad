#ifndef WEFT_CONTROL_SIDECAR_TENANTS_H_
#define WEFT_CONTROL_SIDECAR_TENANTS_H_

#include <atomic>
#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <thread>

#include "base/ticker.h"
#include "collnet/agent/tenancy.h"
#include "control/sidecar/tenant.h"
#include "transport/host.h"

namespace weft::control {

// The communicators that a sidecar runs for its processes, on progress threads that they share.
// Each also has a thread that waits for its process's requests. Thread-safe.
class Tenants {
 public:
  struct Options {
    std::string coordinator;  // May be empty.
    transport::HostOptions host;
    uint64_t memory_bytes = 0;  // For each process.
  };

  explicit Tenants(Options options);
  // Fails the groups that are left.
  ~Tenants();

  // Does not block.
  void Admit(base::Fd socket, agent::tenancy::Join join, base::Fd page);

 private:
  struct Entry {
    std::unique_ptr<Tenant> tenant;
    base::Fd page;
    std::atomic<bool> ended{false};
    std::thread thread;
  };

  absl::StatusOr<transport::Host*> Host();
  absl::Status Charge(uint64_t process, int64_t bytes);
  void Reap();

  const Options options_;
  std::mutex mutex_;
  std::unique_ptr<transport::Host> host_;  // Made on first use: most sidecars need no fabric.
  std::map<uint64_t, int64_t> charged_;    // By incarnation.
  std::mutex entries_mutex_;
  std::list<Entry> entries_;
  base::Ticker reaper_;
};

}  // namespace weft::control

#endif  // WEFT_CONTROL_SIDECAR_TENANTS_H_
