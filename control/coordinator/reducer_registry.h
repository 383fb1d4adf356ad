#ifndef WEFT_CONTROL_COORDINATOR_REDUCER_REGISTRY_H_
#define WEFT_CONTROL_COORDINATOR_REDUCER_REGISTRY_H_

#include <memory>

#include "control/rpc/gate.h"

namespace grpc {
class Service;
}  // namespace grpc

namespace weft::control {

// weft.v1.Reducers. It knows the reducers that have called lately, and nothing that they would not
// say again after a restart.
std::shared_ptr<grpc::Service> NewReducerRegistry(rpc::Gate& gate);

}  // namespace weft::control

#endif  // WEFT_CONTROL_COORDINATOR_REDUCER_REGISTRY_H_
