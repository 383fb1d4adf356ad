#ifndef WEFT_TRANSPORT_PORT_WORKER_H_
#define WEFT_TRANSPORT_PORT_WORKER_H_

#include <memory>

#include "absl/status/statusor.h"
#include "transport/loop/loop.h"
#include "transport/network.h"
#include "transport/port/worker_pool.h"

namespace weft::transport {

// The real network as one progress loop sees it: the loop, and the devices that it has opened.
// Hold the loop's lock to open a port and to touch or destroy one, and not to destroy the worker.
class Worker final : public Network {
 public:
  static absl::StatusOr<std::shared_ptr<Worker>> Start(Wiring wiring,
                                                       std::shared_ptr<Domains> domains);

  Loop& loop() { return *loop_; }
  const Wiring& wiring() const { return wiring_; }
  // For one of the discovery's candidates. Opened on first use.
  absl::StatusOr<Domain*> OpenDomain(size_t device);

  Nanos Now() const override { return base::Now(); }
  Slack& slack() override { return loop_->slack(); }
  absl::StatusOr<std::unique_ptr<Port>> OpenPort(const PortOptions& options) override;

 private:
  Worker(Wiring wiring, std::shared_ptr<Domains> domains, std::unique_ptr<Loop> loop);

  const Wiring wiring_;
  const std::shared_ptr<Domains> domains_;
  const std::unique_ptr<Loop> loop_;
};

}  // namespace weft::transport

#endif  // WEFT_TRANSPORT_PORT_WORKER_H_
