// What one end of a connection tells the other about its devices. Integers and strings only, so
// that both ends plan from the same values.
#ifndef WEFT_TRANSPORT_PLANNER_OFFER_H_
#define WEFT_TRANSPORT_PLANNER_OFFER_H_

#include <compare>
#include <cstdint>
#include <string>
#include <vector>

namespace weft::transport {

// A set of the bits below.
using MemoryTypes = uint8_t;
inline constexpr MemoryTypes kHostMemory = 1;
inline constexpr MemoryTypes kCudaMemory = 2;

// A lane joins two devices of one medium.
enum class Medium : uint8_t { kMapped, kCudaIpc, kFabric };

struct LaneDevice {
  // Assumed for a device that does not report its speed.
  static constexpr uint32_t kAssumedMbps = 10000;

  std::string name;
  Medium medium = Medium::kFabric;
  uint32_t mbps = 0;  // Of all its paths together. 0 if unknown.
  // How many lanes to one peer it may carry: TCP streams, or endpoints. A NIC that faces several
  // slower ones needs a path for each.
  uint16_t paths = 1;
  MemoryTypes memory = kHostMemory;
  // Devices with equal values reach each other: a subnet, a host's identity for the same-host
  // media, or empty on a fabric where every device reaches every other.
  std::string network;
  // It also reaches the peer's routed devices on other networks. That is a fallback, for a memory
  // type that no shared network carries.
  bool routed = false;
  uint8_t distance = 0;  // From this end's GPU; less is nearer.

  void Fields(auto& visit) { visit(name, medium, mbps, paths, memory, network, routed, distance); }
  auto operator<=>(const LaneDevice&) const = default;
};

struct LaneOffer {
  static constexpr size_t kMaxDevices = 128;

  std::vector<LaneDevice> devices;  // In any order.
  uint16_t max_lanes = 16;          // The lesser of the two ends' limits holds.

  void Fields(auto& visit) { visit(devices, max_lanes); }
};

}  // namespace weft::transport

#endif  // WEFT_TRANSPORT_PLANNER_OFFER_H_
