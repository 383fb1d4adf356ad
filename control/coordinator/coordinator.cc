#include "control/coordinator/coordinator.h"

#include "base/status.h"
#include "control/admin/job_metrics.h"
#include "control/admin/job_registry.h"
#include "control/admin/services.h"
#include "control/coordinator/reducer_registry.h"
#include "control/coordinator/rendezvous_service.h"

namespace weft::control {

Coordinator::Coordinator(const CoordinatorOptions& options)
    : gate_(options.gate),
      meetings_(EncodeRoster),
      registry_(std::make_shared<JobRegistry>(options.registry, &meetings_)),
      ticker_(100 * kMillisecond, [this] { meetings_.Expire(base::Now()); }) {
  services_.push_back(NewRendezvousService(meetings_, gate_));
  services_.push_back(NewReducerRegistry(gate_));
  services_.push_back(NewAdminService(*registry_, gate_));
  services_.push_back(NewSidecarsService(*registry_, gate_));
}

absl::StatusOr<std::unique_ptr<Coordinator>> Coordinator::Start(const CoordinatorOptions& options) {
  WEFT_RETURN_IF_ERROR(rpc::Gate::Check(options.gate));
  std::unique_ptr<Coordinator> self(new Coordinator(options));
  std::vector<grpc::Service*> services;
  services.reserve(self->services_.size());
  for (const auto& service : self->services_) services.push_back(service.get());
  WEFT_ASSIGN_OR_RETURN(self->server_, rpc::Server::Start(options.listen, services, self->gate_));
  if (!options.metrics.empty()) {
    WEFT_ASSIGN_OR_RETURN(
        self->exporter_,
        metrics::Exporter::Start(options.metrics, [registry = self->registry_,
                                                   &gate = self->gate_](metrics::Report& report) {
          CollectJobMetrics(*registry, report);
          gate.Collect(report);
        }));
  }
  return self;
}

}  // namespace weft::control
