#ifndef WEFT_COLLNET_PAIRS_COURIER_H_
#define WEFT_COLLNET_PAIRS_COURIER_H_

#include <cstdint>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "absl/status/status.h"
#include "collnet/pairs/pair.h"
#include "collnet/request.h"
#include "collnet/session/side_links.h"
#include "collnet/strand/codec_choice.h"
#include "metrics/group_observer.h"
#include "transport/channel/shared_heap.h"
#include "transport/network.h"

namespace weft::collnet {

// Whether these are sends and receives that a group of that many ranks can run, and not none.
absl::Status CheckTransfers(std::span<const Transfer> transfers, int ranks);

// One rank's sends and receives. A pair of ranks gets a channel when either first needs it: that
// one *knocks* on the mesh, and the other's progress loop answers. Belongs to one session.
class Courier final : private Pair::Listener {
 public:
  struct Parts {
    int rank = 0;
    int ranks = 0;
    transport::Network& network;  // Must outlive the courier.
    transport::PortOptions port;
    transport::Geometry geometry;
    bool encodes = false;
    std::function<void(int rank, const Knock& knock)> knock;
  };

  explicit Courier(Parts parts);

  // Gets each transfer with a tag of the user's as a call, once it is awaited or finished. It must
  // outlive the courier.
  void SetObserver(metrics::GroupObserver& observer) { observer_ = &observer; }
  // `request` is done when all of `transfers` are, which are valid and not empty.
  void Post(std::span<const Transfer> transfers, Request& request);
  bool idle() const { return unfinished_.empty(); }
  bool Uses(const transport::Allocation& allocation) const;

  void OnKnock(int rank, const Knock& knock);
  void OnGoodbye(int rank);
  // Returns whether anything happened. Look at failure() after any of these.
  bool Poll();
  void Tick(int timeout_ticks);
  const std::optional<Failure>& failure() const { return failure_; }

  // Whether closing now would lose nothing.
  bool Drain();
  // Ends every request. Nothing else may be called afterwards.
  void End(const absl::Status& status);

 private:
  struct Peer {
    Pair pair;
    bool knocked = false;
    transport::Connection* connection = nullptr;
  };
  // The transfers of one request.
  struct Batch {
    Request* request = nullptr;
    size_t left = 0;
  };
  struct Unfinished {
    std::shared_ptr<Batch> batch;
    Transfer transfer;
    Nanos posted_at = 0;
    std::optional<uint64_t> sequence;  // Once the observer has been told.
  };

  void OnFinished(const Posted& posted) override;
  std::optional<Posted> TakeReceiveFromAny(int32_t tag, uint64_t before) override;

  Peer& Reach(int rank);
  void PostFromAny(const Posted& receive);
  void Announce(Unfinished& unfinished, Nanos since);
  void Conclude(Unfinished& unfinished, bool ok);
  bool BreakCycle(bool patient);
  void CheckDepartures();
  void Report();
  void Raise(const std::optional<Failure>& failure);

  const Parts parts_;
  metrics::GroupObserver ignorer_;
  metrics::GroupObserver* observer_ = &ignorer_;
  CodecChoice choice_;
  std::unique_ptr<SideLinks> links_;
  std::map<int, Peer> peers_;
  std::vector<int> departed_;
  std::list<Posted> from_any_;
  int last_sender_ = 0;
  std::map<uint64_t, Unfinished> unfinished_;  // By Posted::number.
  uint64_t posted_ = 0;
  uint64_t observed_ = 0;
  uint64_t moves_ = 0;
  uint64_t moves_at_tick_ = 0;
  int stalled_ticks_ = 0;
  std::optional<Failure> failure_;
};

}  // namespace weft::collnet

#endif  // WEFT_COLLNET_PAIRS_COURIER_H_
