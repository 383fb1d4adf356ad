#ifndef WEFT_CONTROL_COORDINATOR_RENDEZVOUS_SERVICE_H_
#define WEFT_CONTROL_COORDINATOR_RENDEZVOUS_SERVICE_H_

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "control/coordinator/meetings.h"
#include "control/rpc/gate.h"

namespace grpc {
class Service;
}  // namespace grpc

namespace weft::control {

// A JoinResponse: the encoder for the service's Meetings.
std::string EncodeRoster(uint64_t group_id, std::vector<transport::Contact> contacts);

// weft.v1.Rendezvous. A waiting rank costs no thread. The arguments must outlive the service.
std::shared_ptr<grpc::Service> NewRendezvousService(Meetings& meetings, rpc::Gate& gate);

}  // namespace weft::control

#endif  // WEFT_CONTROL_COORDINATOR_RENDEZVOUS_SERVICE_H_
