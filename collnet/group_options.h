#ifndef WEFT_COLLNET_GROUP_OPTIONS_H_
#define WEFT_COLLNET_GROUP_OPTIONS_H_

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "base/clock.h"
#include "metrics/group_observer.h"
#include "transport/contact.h"

namespace weft::collnet {

inline constexpr int kMaxRanks = 2048;

enum class ReducerUse : uint8_t { kAuto, kRequire, kOff };

// A *shard*: one progress thread of a reducer, as part of this group's lease.
struct ReducerOffer {
  std::string name;  // The reducer's, for messages.
  transport::Contact contact;
  uint32_t mbps = 0;  // The first grant. The reducer sends later ones itself.

  void Fields(auto& visit) { visit(name, contact, mbps); }
};

// Why a reducer, or any reducer, cannot serve this group.
struct ReducerRefusal {
  metrics::FallbackReason reason = metrics::FallbackReason::kAbsent;
  std::string message;

  void Fields(auto& visit) { visit(reason, message); }
};

// What a search for reducers found.
struct ReducerNews {
  std::vector<ReducerOffer> offers;
  std::vector<ReducerRefusal> refusals;

  bool empty() const { return offers.empty() && refusals.empty(); }
  void Fields(auto& visit) { visit(offers, refusals); }
};

using NewsHandler = std::function<void(ReducerNews)>;

// One rank's view of the group that it joins.
struct GroupOptions {
  int rank = 0;
  // Every member, this one included, in an order that all share. It need not be rank order.
  std::vector<transport::Contact> members;
  // Read on rank 0 only: what it leased for the group.
  ReducerNews reducers;
  // If any rank sets this, connecting fails on all of them when a reducer was refused or none is
  // left. Ignored in groups too small to gain.
  bool require_reducers = false;
  // How long rank 0 may take before it starts to connect. The peer timeout counts from then.
  Nanos grace = 0;

  // May be null. Must outlive the group.
  metrics::GroupObserver* observer = nullptr;
};

// Whether rank 0 should look for reducers: two ranks gain nothing from them.
constexpr bool GainsFromReducers(int ranks) { return ranks > 2; }

}  // namespace weft::collnet

#endif  // WEFT_COLLNET_GROUP_OPTIONS_H_
