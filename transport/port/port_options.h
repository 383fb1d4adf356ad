#ifndef WEFT_TRANSPORT_PORT_PORT_OPTIONS_H_
#define WEFT_TRANSPORT_PORT_PORT_OPTIONS_H_

#include <cstddef>
#include <cstdint>

#include "base/versions.h"
#include "transport/contact.h"

namespace weft::transport {

struct PortOptions {
  static constexpr size_t kEveryDevice = SIZE_MAX;
  // For users that open a port for each peer, which are spread over flows already.
  static constexpr int kOneRailEach = 1024;

  bool mapped_lanes = false;
  bool mapped_only = false;      // Every peer is known to share memory, so no endpoint is opened.
  bool dispensable = false;      // Its user can go on without it.
  size_t device = kEveryDevice;  // An index into Discovery::devices.
  // How many ports divide each device's rails among them. Each gets at least one.
  int rail_sharers = 1;
  // What it offers its peers.
  base::Versions versions = kWireVersions;
};

}  // namespace weft::transport

#endif  // WEFT_TRANSPORT_PORT_PORT_OPTIONS_H_
