// The gRPC faces of a board. It and the gate must outlive them.
#ifndef WEFT_CONTROL_ADMIN_SERVICES_H_
#define WEFT_CONTROL_ADMIN_SERVICES_H_

#include <memory>

#include "control/rpc/gate.h"

namespace grpc {
class Service;
}  // namespace grpc

namespace weft::control {

class Board;

std::shared_ptr<grpc::Service> NewAdminService(Board& board, rpc::Gate& gate);
std::shared_ptr<grpc::Service> NewSidecarsService(Board& board, rpc::Gate& gate);

}  // namespace weft::control

#endif  // WEFT_CONTROL_ADMIN_SERVICES_H_
