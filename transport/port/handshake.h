// What two ports say on a control link to set up a channel. host_connection.h has the order.
#ifndef WEFT_TRANSPORT_PORT_HANDSHAKE_H_
#define WEFT_TRANSPORT_PORT_HANDSHAKE_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/versions.h"
#include "transport/channel/channel.h"
#include "transport/channel/lane.h"
#include "transport/fabric/endpoint.h"
#include "transport/planner/offer.h"

namespace weft::transport {

// Contact::keys.
struct PortKeys {
  struct RailKeys {
    Endpoint::Name name;  // With no address if the rail is not open.
    RemoteBuffer rings;   // The receive areas, in peer index order.

    void Fields(auto& visit) { visit(name, rings); }
  };

  std::string protocol;
  uint32_t generation = 0;
  LaneOffer offer;
  std::vector<RailKeys> rails;
  uint64_t cpu_pool = 0;  // As in base::CpuPool.

  void Fields(auto& visit) {
    visit(protocol, generation, offer, rails);
    visit.Appended(cpu_pool);
  }
};

// A handshake message is one of these bytes, then its content. Other bytes are skipped.
enum class Tag : char { kOffer = 'O', kKeys = 'K', kReady = 'R', kUser = 'U' };

inline std::string Tagged(Tag tag, std::string_view content = {}) {
  return static_cast<char>(tag) + std::string(content);
}

struct Ready {
  uint64_t generation = 0;
  uint64_t plan = 0;
};

struct Offer {
  uint32_t peer_index = 0;  // The receiver's, at the sender.
  Geometry geometry;
  bool mapped = false;
  bool wants_keys = false;
  base::Versions versions;

  void Fields(auto& visit) {
    visit(peer_index, geometry, mapped, wants_keys);
    visit.Appended(versions);
  }
};

}  // namespace weft::transport

#endif  // WEFT_TRANSPORT_PORT_HANDSHAKE_H_
