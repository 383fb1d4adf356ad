// What the kernel says about this process's network devices. sysfs shows the network namespace that
// mounted it, which may be another, so interfaces are asked through sockets.
#ifndef WEFT_TRANSPORT_DISCOVERY_MACHINE_H_
#define WEFT_TRANSPORT_DISCOVERY_MACHINE_H_

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/address.h"

namespace weft::transport {

struct Interface {
  std::string name;
  std::vector<base::Address> addresses;
  uint32_t mbps = 0;  // The link's speed, or its root tbf shaper's rate if lower. 0 if unknown.
  bool up = true;     // And with a carrier.
  std::string pci_path;
  std::map<std::string, std::string> subnets;  // By address: "10.0.1.7" is on "10.0.1.0/24".
  bool idle = false;                           // It has never received a packet.
};

// Those that have an IP address. An alias such as eth0:1 counts as its interface.
absl::StatusOr<std::vector<Interface>> ListInterfaces();

// The interface by which the kernel sends from `from` to `to`. Empty if that is loopback, or
// unknown.
std::string RouteInterface(const base::Address& from, const base::Address& to);

// The sysfs directory of a PCI address such as "0000:3b:00.0", resolved; empty if there is none.
std::string PciPath(const std::string& bus_address);

// Whether `dev` holds a verbs or Slingshot device. A container sees its node's devices in sysfs,
// but in /dev only those that it was given.
bool HasRdmaDevice(const std::string& dev = "/dev");

}  // namespace weft::transport

#endif  // WEFT_TRANSPORT_DISCOVERY_MACHINE_H_
