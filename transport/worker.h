#ifndef WEFT_TRANSPORT_WORKER_H_
#define WEFT_TRANSPORT_WORKER_H_

#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "transport/discovery/discovery.h"
#include "transport/loop.h"
#include "transport/network.h"

namespace weft::transport {

class Domain;

// The real network as one progress loop sees it: the loop, and the devices that it has opened.
// Hold the loop's lock to open a port and to touch or destroy one, and not to destroy the worker.
class Worker final : public Network {
 public:
  // Assumed for a link that does not report its speed.
  static constexpr uint32_t kAssumedMbps = 10000;

  static absl::StatusOr<std::shared_ptr<Worker>> Start(std::vector<Device> devices);
  ~Worker() override;

  Loop& loop() { return *loop_; }

  Nanos Now() const override { return os::Now(); }
  uint32_t link_mbps() const override {
    return devices_[0].mbps != 0 ? devices_[0].mbps : kAssumedMbps;
  }
  absl::StatusOr<std::unique_ptr<Port>> OpenPort(const PortOptions& options) override;

 private:
  Worker(std::vector<Device> devices, std::unique_ptr<Loop> loop);

  const std::vector<Device> devices_;
  std::vector<std::unique_ptr<Domain>> domains_;  // Null until first used.
  const std::unique_ptr<Loop> loop_;
};

}  // namespace weft::transport

#endif  // WEFT_TRANSPORT_WORKER_H_
