#ifndef WEFT_CONTROL_COORDINATOR_COORDINATOR_H_
#define WEFT_CONTROL_COORDINATOR_COORDINATOR_H_

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "control/coordinator/meetings.h"
#include "control/rpc/server.h"
#include "control/ticker.h"

namespace weft::control {

struct CoordinatorOptions {
  std::string listen;  // HOST:PORT; port 0 takes a free one.
};

// The coordinator's state and services, running until it is destroyed. All of the state is soft:
// after a restart its clients supply it again.
class Coordinator {
 public:
  static absl::StatusOr<std::unique_ptr<Coordinator>> Start(const CoordinatorOptions& options);

  const std::string& address() const { return server_->address(); }

 private:
  Coordinator();

  Meetings meetings_;
  std::vector<std::shared_ptr<grpc::Service>> services_;
  std::unique_ptr<rpc::Server> server_;
  Ticker ticker_;
};

}  // namespace weft::control

#endif  // WEFT_CONTROL_COORDINATOR_COORDINATOR_H_
