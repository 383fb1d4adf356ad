#ifndef WEFT_TRANSPORT_PORT_PORT_OPTIONS_H_
#define WEFT_TRANSPORT_PORT_PORT_OPTIONS_H_

#include <cstddef>
#include <cstdint>

#include "base/versions.h"
#include "transport/contact.h"

namespace weft::transport {

struct PortOptions {
  static constexpr size_t kEveryDevice = SIZE_MAX;

  bool mapped_lanes = false;
  size_t device = kEveryDevice;  // An index into Discovery::devices.
  // For users that open many ports, which are spread over flows and threads already.
  bool one_rail_per_device = false;
  // What it offers its peers.
  base::Versions versions = kWireVersions;
};

}  // namespace weft::transport

#endif  // WEFT_TRANSPORT_PORT_PORT_OPTIONS_H_
