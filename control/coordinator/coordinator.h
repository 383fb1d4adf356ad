#ifndef WEFT_CONTROL_COORDINATOR_COORDINATOR_H_
#define WEFT_CONTROL_COORDINATOR_COORDINATOR_H_

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/ticker.h"
#include "control/admin/job_registry_options.h"
#include "control/coordinator/meetings.h"
#include "control/rpc/server.h"
#include "metrics/exporter.h"

namespace weft::control {

class JobRegistry;

struct CoordinatorOptions {
  std::string listen;   // HOST:PORT; port 0 takes a free one.
  std::string metrics;  // The same, or empty to serve none.
  JobRegistryOptions registry;
  rpc::Gate::Options gate;
};

// The coordinator's state and services, running until it is destroyed. All of the state is soft:
// after a restart its clients supply it again.
class Coordinator {
 public:
  static absl::StatusOr<std::unique_ptr<Coordinator>> Start(const CoordinatorOptions& options);

  const std::string& address() const { return server_->address(); }
  // Only if the options asked for metrics.
  const std::string& metrics_address() const { return exporter_->address(); }

 private:
  explicit Coordinator(const CoordinatorOptions& options);

  rpc::Gate gate_;
  Meetings meetings_;
  const std::shared_ptr<JobRegistry> registry_;
  std::vector<std::shared_ptr<grpc::Service>> services_;
  std::unique_ptr<rpc::Server> server_;
  std::unique_ptr<metrics::Exporter> exporter_;
  base::Ticker ticker_;
};

}  // namespace weft::control

#endif  // WEFT_CONTROL_COORDINATOR_COORDINATOR_H_
