#ifndef WEFT_COLLNET_SESSION_LEADER_H_
#define WEFT_COLLNET_SESSION_LEADER_H_

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "collnet/group_options.h"
#include "collnet/plan/epoch.h"
#include "collnet/session/balancer.h"
#include "collnet/wire/messages.h"

namespace weft::collnet {

// Rank 0's side of agreeing on epochs. Connecting, a new reducer, a new grant, new shares and a
// drain are all one operation:
//
//   1. Propose: every rank dials the new reducers, while data still flows, and says which it
//   reached.
//   2. Pause: every rank stops issuing, and says at which chunk.
//   3. Commit: the next epoch starts at the furthest of those. Ranks that were behind get there
//      under the old one, so no chunk is redone.
//
// A state machine with no I/O: feed it answers, and send all ranks, rank 0 too, what Next returns.
class Leader {
 public:
  Leader(int ranks, size_t max_reducers)
      : max_reducers_(max_reducers), answered_(ranks), balancer_(ranks) {}

  // Before the first epoch. Bulk strands have the reducers then, and say if they lack them.
  void SetStrands(int strands) { strands_ = strands; }
  void Offer(ReducerNews news);
  // As if every reducer had asked the group to leave.
  void Dismiss();
  void OnGrant(uint32_t id, uint32_t mbps);
  void OnLost(const Unreached& reducer);
  void OnSample(const Sample& sample);
  std::vector<std::string> TakeNews() { return balancer_.TakeNews(); }
  metrics::ReducerTrouble Slowest() const { return balancer_.Slowest(); }
  uint32_t granted_mbps() const { return balancer_.granted_mbps(); }
  // `member` is any numbering of the ranks from 0.
  void OnReached(int member, const Reached& reached);
  void OnPaused(int member, const Paused& paused);
  void OnGoodbye(int member, const Goodbye& goodbye);

  // Known once the first epoch is committed. Ranks that all share memory would only be slowed.
  bool wants_reducers() const {
    return GainsFromReducers(static_cast<int>(answered_.size())) &&
           (!one_host_ || requires_reducers_);
  }

  // A Failure means that the group cannot have the reducers it requires.
  std::optional<Message> Next();

 private:
  enum class Phase : uint8_t { kIdle, kProposed, kPausing };

  bool WantsChange() const;
  bool AllAnswered() const;
  Message MakeProposal();
  Message MakeCommit();
  Epoch MakeEpoch() const;

  const size_t max_reducers_;
  Phase phase_ = Phase::kIdle;
  std::vector<bool> answered_;
  std::map<int, uint64_t> departed_;  // Members that have finished, and their last chunk.
  std::vector<ReducerOffer> offers_;
  std::vector<ReducerRefusal> fallbacks_;
  Balancer balancer_;
  uint32_t next_id_ = 0;
  std::optional<Epoch> epoch_;
  uint64_t furthest_chunk_ = 0;
  uint32_t link_mbps_ = UINT32_MAX;
  int strands_ = 0;
  bool one_host_ = true;
  bool requires_reducers_ = false;
};

}  // namespace weft::collnet

#endif  // WEFT_COLLNET_SESSION_LEADER_H_
