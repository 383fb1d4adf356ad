#ifndef WEFT_CONTROL_RPC_SERVER_H_
#define WEFT_CONTROL_RPC_SERVER_H_

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "control/rpc/gate.h"

namespace grpc {
class Server;
class Service;
}  // namespace grpc

namespace weft::rpc {

// A gRPC server with reflection and the standard health service.
class Server {
 public:
  // `address` is HOST:PORT, where port 0 takes a free one. It warns if it is open to the network,
  // going by the gate that they use. The services must outlive it.
  static absl::StatusOr<std::unique_ptr<Server>> Start(const std::string& address,
                                                       const std::vector<grpc::Service*>& services,
                                                       const Gate& gate);
  // Cancels the calls in progress, and waits for their handlers.
  ~Server();

  // With the port that was bound.
  const std::string& address() const { return address_; }

 private:
  Server(std::unique_ptr<grpc::Server> server, std::string address);

  const std::unique_ptr<grpc::Server> server_;
  const std::string address_;
};

}  // namespace weft::rpc

#endif  // WEFT_CONTROL_RPC_SERVER_H_
