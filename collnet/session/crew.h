#ifndef WEFT_COLLNET_SESSION_CREW_H_
#define WEFT_COLLNET_SESSION_CREW_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "collnet/session/bulk_strand.h"
#include "collnet/session/mesh.h"
#include "collnet/session/strand_observers.h"
#include "transport/loop/mailbox.h"

namespace weft::collnet {

// The bulk strands that one rank runs, by *slot*. In a group of one level that is all of the
// group's, and a slot is a strand's number. In one of two, the ranks of a host take them in turn.
// Belongs to the session's loop.
class Crew {
 public:
  // Opens a port on each of `loops`, or on as many as it can. `observers` must outlive the crew.
  Crew(const std::vector<std::shared_ptr<StrandLoop>>& loops, transport::PortOptions port,
       Nanos peer_timeout, StrandObservers& observers);

  std::vector<std::string> handles() const;
  // Once. Keeps this rank's part of that many strands. `placement` is null in a group of one level.
  void Connect(int strands, const std::shared_ptr<const Placement>& placement, const Mesh& mesh,
               const GroupOptions& options, RingSizes ring_sizes);
  bool started() const { return turn_ != 0; }
  bool connected() const { return started() && connected_ == slots_.size(); }
  int size() const { return static_cast<int>(slots_.size()); }
  int SlotOf(int strand) const { return strand / turn_; }

  // For a strand that this rank runs, or will.
  void OfferReducers(int strand, ReducerNews news);
  void DismissReducers();
  bool UsesReducers(int slot) const { return observers_.UsesReducers(slot); }
  uint32_t GrantedMbps() const;

  // As on BulkStrand.
  void Post(int slot, const std::optional<Signature>& begins, uint64_t digest, const Range& range) {
    slots_[slot].strand->Post(begins, digest, range);
  }
  // Whether the oldest range that was posted there is done. True only once for each.
  bool TakeDone(int slot);

  // Returns whether there was any news. Look at failure() afterwards.
  bool Poll();
  void PrepareSleep(transport::SleepPlan& plan) { events_.PrepareSleep(plan); }
  const std::optional<Failure>& failure() const { return failure_; }

  // As on Session.
  bool Drain();
  void Fail(const Failure& failure);
  void Close();

 private:
  struct Slot {
    std::unique_ptr<BulkStrand> strand;
    int ranges_done = 0;
  };

  StrandObservers& observers_;
  transport::Mailbox<BulkEvent> events_;
  std::vector<Slot> slots_;
  int turn_ = 0;               // The ranks that take the strands in turn.
  std::vector<Leased> early_;  // Offered before Connect.
  size_t connected_ = 0;
  std::optional<size_t> drained_;  // Once they have been asked.
  std::optional<Failure> failure_;
};

}  // namespace weft::collnet

#endif  // WEFT_COLLNET_SESSION_CREW_H_
