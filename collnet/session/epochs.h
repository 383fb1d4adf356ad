#ifndef WEFT_COLLNET_SESSION_EPOCHS_H_
#define WEFT_COLLNET_SESSION_EPOCHS_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "collnet/session/leader.h"
#include "collnet/session/mesh.h"
#include "collnet/session/reducer_links.h"
#include "collnet/strand/strand.h"
#include "collnet/wire/messages.h"
#include "metrics/group_observer.h"

namespace weft::collnet {

// One rank's side of agreeing on epochs, as leader.h describes it: it dials the reducers that rank
// 0 proposes, pauses the strand, and hands it what is committed. On rank 0 it runs the leader too.
// Belongs to one session.
class Epochs {
 public:
  // All that these refer to must outlive this.
  struct Parts {
    Mesh& mesh;
    ReducerLinks& reducers;
    metrics::GroupObserver& observer;
    size_t max_reducers = 0;
    bool requires_reducers = false;
    std::optional<BulkPlace> bulk;
  };

  explicit Epochs(const Parts& parts);

  // Once the mesh is connected. No epoch is committed before that. `strand` must outlive this.
  // `strands` is as in Commit on rank 0, and elsewhere the most that it may say.
  void Start(Strand& strand, bool one_host, int strands);
  bool started() const { return strand_ != nullptr; }
  bool committed() const { return committed_; }
  // Once committed, or on rank 0 once started.
  int strands() const { return strands_; }

  // These do nothing, except on rank 0.
  void Offer(ReducerNews news);
  void DismissReducers();
  void OnGrant(uint32_t reducer, uint32_t mbps);
  void OnLost(const Unreached& reducer);
  // Each tick: lets the leader see what the strand has measured, and reports the worst reducer.
  void Measure();
  uint32_t granted_mbps() const { return leader_.has_value() ? leader_->granted_mbps() : 0; }
  bool wants_reducers() const { return leader_.has_value() && leader_->wants_reducers(); }

  // Ignores messages that are not about epochs.
  std::optional<Failure> Handle(int member, Message& message);
  void OnGoodbye(int member, const Goodbye& goodbye);
  // Says all that can be said now. Call it after any of the above, and when a reducer's link
  // changes.
  std::optional<Failure> Advance();

 private:
  std::optional<Failure> Follow(Commit& commit);
  void AnswerProposal();
  // Every bulk strand would say the same.
  bool logs() const {
    return leader_.has_value() && (!parts_.bulk.has_value() || parts_.bulk->index == 0);
  }

  const Parts parts_;
  std::optional<Leader> leader_;
  Strand* strand_ = nullptr;
  int strands_ = 0;
  bool one_host_ = false;
  std::vector<Candidate> candidates_;  // Proposed, and not dialled yet.
  bool owes_reached_ = false;
  bool committed_ = false;
  int ticks_since_sample_ = 0;
};

}  // namespace weft::collnet

#endif  // WEFT_COLLNET_SESSION_EPOCHS_H_
