#ifndef WEFT_COLLNET_STRAND_SCHEDULE_H_
#define WEFT_COLLNET_STRAND_SCHEDULE_H_

#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <utility>

#include "collnet/plan/epoch.h"
#include "collnet/plan/plan.h"
#include "collnet/plan/ring_sizes.h"
#include "metrics/group_observer.h"

namespace weft::collnet {

// Which epoch's plan cuts a strand's next chunk, and whether it may be cut yet. It starts paused,
// with no plan. Chunks are named by their numbers.
class Schedule {
 public:
  // `placement` is as for Plan. It and `observer` must outlive the schedule.
  Schedule(int ranks, RingSizes ring_sizes, const Placement* placement,
           metrics::GroupObserver& observer)
      : ranks_(ranks), ring_sizes_(ring_sizes), placement_(placement), observer_(observer) {}

  void PauseAt(uint64_t chunk) { pause_at_ = chunk; }
  void Resume() { pause_at_ = UINT64_MAX; }
  bool Allows(uint64_t chunk) const { return chunk < pause_at_; }

  void Add(Epoch epoch) { coming_.push_back(std::move(epoch)); }
  // Enters the epochs that begin by `chunk`, which is the next to be cut.
  void Reach(uint64_t chunk) {
    while (!coming_.empty() && coming_.front().first_chunk <= chunk) EnterNext();
  }
  bool changing() const { return !coming_.empty(); }
  // Whether the present epoch, or one to come, gives that reducer a share.
  bool Names(uint32_t reducer) const;

  const Plan& plan() const { return *plan_; }
  // The same for a collective whose pieces name their terms, which take more of a ring.
  const Plan& PlanWithTerms(const Signature& signature);
  // A stage hands over after this much, so that its data is still in cache for the next one.
  size_t bytes_per_turn() const { return bytes_per_turn_; }

 private:
  void EnterNext();

  const int ranks_;
  const RingSizes ring_sizes_;
  const Placement* const placement_;
  metrics::GroupObserver& observer_;
  std::optional<Plan> plan_;
  std::map<uint32_t, Plan> plans_with_terms_;  // By their largest chunk.
  std::deque<Epoch> coming_;
  uint64_t pause_at_ = 0;
  size_t bytes_per_turn_ = 0;
};

}  // namespace weft::collnet

#endif  // WEFT_COLLNET_STRAND_SCHEDULE_H_
