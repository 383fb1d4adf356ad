// What two ports say on a control link to set up a channel. host_connection.h has the order.
#ifndef WEFT_TRANSPORT_PORT_HANDSHAKE_H_
#define WEFT_TRANSPORT_PORT_HANDSHAKE_H_

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/address.h"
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

  // A rail that was opened for a path, on an address that no device of the offer has.
  struct Extra {
    base::Address address;
    RailKeys keys;

    void Fields(auto& visit) { visit(address, keys); }
  };

  // Rails are numbered as in the offer, and then the extra ones.
  size_t rail_count() const { return rails.size() + extras.size(); }
  const RailKeys& rail(size_t index) const {
    return index < rails.size() ? rails[index] : extras[index - rails.size()].keys;
  }
  // The first on that IP address.
  std::optional<size_t> RailAt(const base::Address& address) const {
    const auto device = std::ranges::find(addresses, address);
    if (device != addresses.end()) return device - addresses.begin();
    const auto extra = std::ranges::find(extras, address, &Extra::address);
    if (extra != extras.end()) return rails.size() + (extra - extras.begin());
    return std::nullopt;
  }

  std::string protocol;
  uint32_t generation = 0;
  LaneOffer offer;
  std::vector<RailKeys> rails;
  uint64_t cpu_pool = 0;                 // As in base::CpuPool.
  std::vector<base::Address> addresses;  // On tcp, of each device of the offer.
  std::vector<Extra> extras;
  uint64_t probe_offset = 0;  // From the rings' start, to where FabricChannel::Probe may write.

  void Fields(auto& visit) {
    visit(protocol, generation, offer, rails);
    visit.Appended(cpu_pool, addresses, extras, probe_offset);
  }
};

// A handshake message is one of these bytes, then its content. Other bytes are skipped.
enum class Tag : char { kOffer = 'O', kKeys = 'K', kPath = 'P', kReady = 'R', kUser = 'U' };

inline std::string Tagged(Tag tag, std::string_view content = {}) {
  return static_cast<char>(tag) + std::string(content);
}

// Two IP addresses that are known to reach each other. The dialling end sends it, as it sees them.
struct Path {
  base::Address here;
  base::Address there;
};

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
