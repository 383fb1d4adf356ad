#ifndef WEFT_COLLNET_STRAND_BLAME_H_
#define WEFT_COLLNET_STRAND_BLAME_H_

#include "base/clock.h"
#include "collnet/strand/flights.h"
#include "collnet/strand/owner.h"
#include "collnet/strand/remotes.h"
#include "metrics/group_observer.h"

namespace weft::collnet {

// Whom a strand is waiting for, and for how long. This is how a slow rank gets named.
class Blame {
 public:
  // All must outlive it.
  Blame(const Remotes& remotes, const Flights& flights, const Owner& owner,
        metrics::GroupObserver& observer)
      : remotes_(remotes), flights_(flights), owner_(owner), observer_(observer) {}

  // The rank whose own data is missing, and the rank that the oldest chunk needs a piece from,
  // which may be waiting too. Either may be kNobody.
  int Blocker() const;
  int Awaited() const;

  bool waiting() const { return since_ != 0; }
  bool has_suspect() const { return suspect_ != kNobody; }
  void BeginWait(Nanos now, int suspect) {
    since_ = now;
    suspect_ = suspect;
  }
  // A reducer says that this rank came last. It counts if nobody else is suspected.
  void CameLast(int rank) {
    if (!has_suspect() && rank < remotes_.ranks()) suspect_ = rank;
  }
  // Reports the wait, if there is one.
  void EndWait(Nanos now);

 private:
  // A chunk that has all its pieces may still be queued, behind a striped collective.
  bool OldestWaits() const { return !flights_.chunks.empty() && flights_.chunks.front().waits > 0; }

  const Remotes& remotes_;
  const Flights& flights_;
  const Owner& owner_;
  metrics::GroupObserver& observer_;
  Nanos since_ = 0;
  int suspect_ = kNobody;
};

}  // namespace weft::collnet

#endif  // WEFT_COLLNET_STRAND_BLAME_H_
