#include "transport/worker.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "transport/fabric/domain.h"
#include "transport/host_port.h"
#include "transport/link/listener.h"
#include "transport/os/status.h"

namespace weft::transport {

absl::StatusOr<std::shared_ptr<Worker>> Worker::Start(std::vector<Device> devices) {
  WEFT_ASSIGN_OR_RETURN(std::unique_ptr<Loop> loop, Loop::Start());
  return std::shared_ptr<Worker>(new Worker(std::move(devices), std::move(loop)));
}

Worker::Worker(std::vector<Device> devices, std::unique_ptr<Loop> loop)
    : devices_(std::move(devices)), domains_(devices_.size()), loop_(std::move(loop)) {}

Worker::~Worker() = default;

absl::StatusOr<std::unique_ptr<Port>> Worker::OpenPort(const PortOptions& options) {
  if (options.device >= devices_.size()) {
    return absl::InvalidArgumentError(
        absl::StrCat("there is no device ", options.device, ": this host has ", devices_.size()));
  }
  const Device& device = devices_[options.device];
  std::unique_ptr<Domain>& domain = domains_[options.device];
  if (domain == nullptr) {
    WEFT_ASSIGN_OR_RETURN(domain, Domain::Open(device));
  }
  WEFT_ASSIGN_OR_RETURN(auto listener,
                        Listener::Open(*loop_, device.address, options.mapped_lanes));
  return std::make_unique<HostPort>(*loop_, *domain, std::move(listener));
}

}  // namespace weft::transport
