#ifndef WEFT_COLLNET_GROUP_OPTIONS_H_
#define WEFT_COLLNET_GROUP_OPTIONS_H_

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "base/clock.h"
#include "base/process.h"
#include "metrics/group_observer.h"
#include "transport/contact.h"

namespace weft::transport {
class Network;
class Task;
}  // namespace weft::transport

namespace weft::collnet {

class Placement;

inline constexpr int kMaxRanks = 2048;

enum class ReducerUse : uint8_t { kAuto, kRequire, kOff };

// The numbers appear on the wire and in weft.h.
enum class Compression : uint8_t { kOff, kLossless, kInt8 };
inline constexpr std::array kCompressionNames = {"off", "lossless", "int8"};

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

inline constexpr int kMaxStrands = 16;

// A progress loop that a bulk strand can run on: the session's own, or one that never takes another
// loop's lock.
class StrandLoop {
 public:
  virtual ~StrandLoop() = default;

  // From the session's loop. Runs `change` with this loop locked, and then has it polled.
  virtual void Visit(absl::FunctionRef<void()> change) = 0;
  // These are for `change`.
  virtual transport::Network& network() = 0;
  virtual void Add(transport::Task* task) = 0;
  virtual void Remove(transport::Task* task) = 0;
};

// Which of its group's bulk strands a session runs.
struct BulkPlace {
  int index = 0;
  int strands = 0;
  // In a group of two levels. The session's ranks are then hosts.
  std::shared_ptr<const Placement> placement;
};

// One rank's view of the group that it joins.
struct GroupOptions {
  int rank = 0;
  // Every member, this one included, in an order that all share. It need not be rank order.
  std::vector<transport::Contact> members;
  // Read on rank 0 only: what it leased for the group.
  ReducerNews reducers;
  // If any rank sets this, connecting fails on all of them when no reducer is left.
  // Ignored in groups too small to gain.
  bool require_reducers = false;
  // The group goes by the least. If any rank asks for int8, all must.
  Compression compression = Compression::kOff;
  // On rank 0: the first epoch waits for Session::OfferReducers.
  bool awaits_reducers = false;

  // May be null. Must outlive the group.
  metrics::GroupObserver* observer = nullptr;
  // One for each bulk strand that this rank can run. The group has as many as all its ranks can, if
  // that is two or more and they are not all on one host.
  std::vector<std::shared_ptr<StrandLoop>> strand_loops;
  // Ranks that run on the same CPUs divide them, one for each strand. A pool of none is no limit.
  base::CpuPool cpu_pool;
  // If every rank sets it, ranks on one host combine their data, and pairs can send and receive.
  bool full_service = false;
  // Set if this is itself a bulk strand's session.
  std::optional<BulkPlace> bulk;
};

// Whether rank 0 should look for reducers: two ranks gain nothing from them.
constexpr bool GainsFromReducers(int ranks) { return ranks > 2; }
// Whether it could have several hosts, and several ranks on one of them.
constexpr bool GainsFromLevels(int ranks) { return ranks > 2; }

}  // namespace weft::collnet

#endif  // WEFT_COLLNET_GROUP_OPTIONS_H_
