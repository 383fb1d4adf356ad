// libfabric's tcp neither shows its sockets nor has options for them.
#ifndef WEFT_TRANSPORT_FABRIC_TCP_SOCKETS_H_
#define WEFT_TRANSPORT_FABRIC_TCP_SOCKETS_H_

#include <span>

namespace weft::transport {

// Moves the sockets that these epoll sets watch from BBR to a congestion control that does not
// pace.
//
// A collective's flows wait for each other between bursts. BBR takes the pauses for a slow path and
// paces each flow ever slower, down to a fifth of the link. A route with `congctl lock bbr` keeps
// it.
void AvoidBbr(std::span<const int> epoll_sets);

}  // namespace weft::transport

#endif  // WEFT_TRANSPORT_FABRIC_TCP_SOCKETS_H_
