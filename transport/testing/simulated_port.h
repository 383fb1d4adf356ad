#ifndef WEFT_TRANSPORT_TESTING_SIMULATED_PORT_H_
#define WEFT_TRANSPORT_TESTING_SIMULATED_PORT_H_

#include <memory>

#include "transport/network.h"

namespace weft::transport {

class SimulatedNode;

// A port whose control links and lanes are events of the node's simulation.
std::unique_ptr<Port> OpenSimulatedPort(SimulatedNode& node, const PortOptions& options);

}  // namespace weft::transport

#endif  // WEFT_TRANSPORT_TESTING_SIMULATED_PORT_H_
