// The gRPC faces of a registry. It and the gate must outlive them.
#ifndef WEFT_CONTROL_ADMIN_SERVICES_H_
#define WEFT_CONTROL_ADMIN_SERVICES_H_

#include <memory>

#include "control/rpc/gate.h"

namespace grpc {
class Service;
}  // namespace grpc

namespace weft::control {

class JobRegistry;

std::shared_ptr<grpc::Service> NewAdminService(JobRegistry& registry, rpc::Gate& gate);
std::shared_ptr<grpc::Service> NewSidecarsService(JobRegistry& registry, rpc::Gate& gate);

}  // namespace weft::control

#endif  // WEFT_CONTROL_ADMIN_SERVICES_H_
