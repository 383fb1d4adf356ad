#include "transport/port/worker.h"

#include <utility>

#include "base/status.h"
#include "transport/fabric/cuda_context.h"
#include "transport/fabric/domain.h"
#include "transport/port/host_port.h"

namespace weft::transport {

absl::StatusOr<std::shared_ptr<Worker>> Worker::Start(Wiring wiring,
                                                      std::shared_ptr<Domains> domains) {
  WEFT_ASSIGN_OR_RETURN(std::unique_ptr<Loop> loop,
                        Loop::Start(wiring.discovery.near_cpus,
                                    wiring.discovery.OnTcp() ? nullptr : ShareCudaContext()));
  domains->resize(wiring.discovery.candidates());
  return std::shared_ptr<Worker>(
      new Worker(std::move(wiring), std::move(domains), std::move(loop)));
}

Worker::Worker(Wiring wiring, std::shared_ptr<Domains> domains, std::unique_ptr<Loop> loop)
    : wiring_(std::move(wiring)), domains_(std::move(domains)), loop_(std::move(loop)) {}

absl::StatusOr<Domain*> Worker::OpenDomain(size_t device) {
  const Discovery& discovery = wiring_.discovery;
  // On tcp a domain is tied to no interface, and each costs memory and a system call on every pass.
  for (size_t first = 0; discovery.provider == "tcp" && first < device; ++first) {
    if (discovery.candidate(first).address.version == discovery.candidate(device).address.version)
      device = first;
  }
  std::shared_ptr<Domain>& domain = (*domains_)[device];
  if (domain == nullptr) {
    WEFT_ASSIGN_OR_RETURN(domain, Domain::Open(discovery.candidate(device)));
  }
  return domain.get();
}

absl::StatusOr<std::unique_ptr<Port>> Worker::OpenPort(const PortOptions& options) {
  return HostPort::Open(*this, options);
}

}  // namespace weft::transport
