// Which network interfaces may carry traffic. A pure function.
#ifndef WEFT_TRANSPORT_DISCOVERY_INTERFACE_FILTER_H_
#define WEFT_TRANSPORT_DISCOVERY_INTERFACE_FILTER_H_

#include <string>
#include <vector>

#include "transport/discovery/discovery.h"
#include "transport/discovery/machine.h"

namespace weft::transport {

// One device, without its `info`, for each interface that passes; all of one IP version, best
// first. Appends a line to `left_out` for each that does not, with the way to bring it back.
// `spares`, if given, gets the addresses that only lost to another of their interface or family.
std::vector<Device> FilterInterfaces(const std::vector<Interface>& interfaces,
                                     const DiscoveryOptions& options,
                                     std::vector<std::string>& left_out,
                                     std::vector<Device>* spares = nullptr);

}  // namespace weft::transport

#endif  // WEFT_TRANSPORT_DISCOVERY_INTERFACE_FILTER_H_
