#ifndef WEFT_CONTROL_SIDECAR_SIDECAR_H_
#define WEFT_CONTROL_SIDECAR_SIDECAR_H_

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "base/clock.h"
#include "transport/host.h"

namespace weft::control {

struct SidecarOptions {
  std::string socket;
  std::string coordinator;  // HOST:PORT, or empty to report to none.
  // HOST:PORT of the exporter and of the admin service; port 0 takes a free one.
  std::string metrics = "127.0.0.1:0";
  std::string listen = "127.0.0.1:0";
  std::string tokens;  // As in Gate::Options.
  std::string pod;
  std::string default_job;  // For ranks that have no WEFT_JOB.
  int expected_ranks = 1;
  bool per_peer = false;
  // How long a process that has ended keeps its series and its page.
  Nanos lifetime = 600 * kSecond;
  transport::HostOptions host;  // For probes, and for the communicators that it runs.
  uint64_t client_memory_bytes = uint64_t{16} << 30;
};

// A pod's agent, running until it is destroyed. It reads its ranks' pages, exports them, reports
// them to the coordinator, and answers for them itself. No rank waits for it, except one that
// has left it its data plane. Thread-safe.
class Sidecar {
 public:
  // Waits for neither ranks nor the coordinator.
  static absl::StatusOr<std::unique_ptr<Sidecar>> Start(const SidecarOptions& options);
  // Sends the coordinator a last report.
  virtual ~Sidecar() = default;

  virtual const std::string& metrics_address() const = 0;
  virtual const std::string& admin_address() const = 0;

  // Whether there have been ranks, and all have ended.
  virtual bool RanksFinished() = 0;
  // A few totals over the pod, on one line.
  virtual std::string Totals() = 0;
};

}  // namespace weft::control

#endif  // WEFT_CONTROL_SIDECAR_SIDECAR_H_
