#include "control/coordinator/coordinator.h"

#include "control/coordinator/reducer_registry.h"
#include "control/coordinator/rendezvous_service.h"
#include "transport/os/status.h"

namespace weft::control {

Coordinator::Coordinator()
    : meetings_(EncodeRoster),
      ticker_(100 * kMillisecond, [this] { meetings_.Expire(os::Now()); }) {
  services_.push_back(NewRendezvousService(meetings_));
  services_.push_back(NewReducerRegistry());
}

absl::StatusOr<std::unique_ptr<Coordinator>> Coordinator::Start(const CoordinatorOptions& options) {
  std::unique_ptr<Coordinator> self(new Coordinator);
  std::vector<grpc::Service*> services;
  services.reserve(self->services_.size());
  for (const auto& service : self->services_) services.push_back(service.get());
  WEFT_ASSIGN_OR_RETURN(self->server_, rpc::Server::Start(options.listen, services));
  return self;
}

}  // namespace weft::control
