// libfabric's tcp neither shows its sockets nor has options for them.
#ifndef WEFT_TRANSPORT_FABRIC_TCP_SOCKETS_H_
#define WEFT_TRANSPORT_FABRIC_TCP_SOCKETS_H_

#include <span>

namespace weft::transport {

// Sets up the sockets that these epoll sets watch. It may be called for them again.
void SetUpSockets(std::span<const int> epoll_sets);

}  // namespace weft::transport

#endif  // WEFT_TRANSPORT_FABRIC_TCP_SOCKETS_H_
