// The gRPC faces of a board, which must outlive them.
#ifndef WEFT_CONTROL_ADMIN_SERVICES_H_
#define WEFT_CONTROL_ADMIN_SERVICES_H_

#include <memory>

namespace grpc {
class Service;
}  // namespace grpc

namespace weft::control {

class Board;

std::shared_ptr<grpc::Service> NewAdminService(Board& board);
std::shared_ptr<grpc::Service> NewSidecarsService(Board& board);

}  // namespace weft::control

#endif  // WEFT_CONTROL_ADMIN_SERVICES_H_
