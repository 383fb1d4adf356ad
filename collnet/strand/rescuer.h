#ifndef WEFT_COLLNET_STRAND_RESCUER_H_
#define WEFT_COLLNET_STRAND_RESCUER_H_

#include <cstdint>
#include <string>
#include <vector>

#include "collnet/strand/backlog.h"
#include "collnet/strand/collector.h"
#include "collnet/strand/flights.h"
#include "collnet/strand/remotes.h"
#include "collnet/strand/salvage.h"
#include "collnet/strand/schedule.h"
#include "collnet/strand/terms.h"

namespace weft::collnet {

// A strand's side of salvage.h. For each reducer that the rank has left, it sends the unfinished
// chunks' contributions again, to stand-ins, and collects the results that come back.
class Rescuer {
 public:
  // All that these refer to must outlive the rescuer.
  struct Parts {
    const Backlog& backlog;
    const Flights& flights;
    Remotes& remotes;
    Collector& collector;
    Coder& coder;
    Salvage& salvage;
    OwnTerms& terms;
  };

  explicit Rescuer(const Parts& parts) : parts_(parts) {}

  // For a reducer that is being detached.
  void Add(uint32_t reducer) { orphans_.push_back({reducer}); }
  // Returns whether any result was taken.
  bool Rescue() {
    bool moved = false;
    for (Orphan& orphan : orphans_) moved |= Rescue(orphan);
    return moved;
  }
  // Forgets the reducers that owe nothing, and will be given nothing.
  void Prune(const Schedule& schedule);

 private:
  struct Orphan {
    uint32_t reducer = 0;
    uint64_t redone = 0;  // Contributions before this index have gone to stand-ins.
  };

  bool Rescue(Orphan& orphan);
  // Its records, end to end.
  std::string Contribution(const Flight& flight) const;

  const Parts parts_;
  std::vector<Orphan> orphans_;
};

}  // namespace weft::collnet

#endif  // WEFT_COLLNET_STRAND_RESCUER_H_
