#ifndef WEFT_COLLNET_STRAND_STRAND_H_
#define WEFT_COLLNET_STRAND_STRAND_H_

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "collnet/strand/backlog.h"
#include "collnet/strand/blame.h"
#include "collnet/strand/codec_choice.h"
#include "collnet/strand/coder.h"
#include "collnet/strand/collector.h"
#include "collnet/strand/flights.h"
#include "collnet/strand/issuer.h"
#include "collnet/strand/lender.h"
#include "collnet/strand/meter.h"
#include "collnet/strand/owner.h"
#include "collnet/strand/remotes.h"
#include "collnet/strand/rescuer.h"
#include "collnet/strand/salvage.h"
#include "collnet/strand/schedule.h"
#include "collnet/strand/shortcut.h"
#include "collnet/strand/terms.h"
#include "collnet/strand/window.h"
#include "metrics/group_observer.h"
#include "transport/channel/shared_heap.h"
#include "transport/loop/task.h"
#include "transport/network.h"

namespace weft::collnet {

// A rank's data path. It runs each chunk of the backlog through four stages:
//
//   Issue    cut it and send this rank's contribution, when the window and credit allow
//   Own      reduce it, if this rank owns it
//   Collect  take its result from the owner
//   Retire   complete the requests that it finishes
//
// All ranks issue the same chunks in the same order, and every stream is a FIFO. So the oldest
// unfinished chunk is first in every queue that it needs, and nothing can deadlock.
//
// Belongs to one progress loop. It agrees on nothing itself: its session gives it epochs.
class Strand {
 public:
  // All that these refer to must outlive the strand.
  struct Parts {
    int rank = 0;
    RingSizes ring_sizes;
    std::vector<transport::Channel*> channels;  // By rank; null for this one.
    transport::Port& port;                      // Theirs.
    Backlog& backlog;
    Salvage& salvage;
    const transport::SharedHeap& heap;
    transport::Network& network;
    metrics::GroupObserver& observer;
    bool encodes = false;                             // Whether it may use the lossless codec.
    const Placement* placement = nullptr;             // If its ranks are a group's hosts.
    const transport::Allocation* bulletin = nullptr;  // Only if every channel lends.
  };

  // It starts paused, with no epoch.
  explicit Strand(const Parts& parts);
  Strand(const Strand&) = delete;
  Strand& operator=(const Strand&) = delete;

  // As on Session.
  std::optional<Nanos> TryShortcut(const Signature& signature, const Range& whole,
                                   const Patience& patience);

  bool Poll();
  transport::Pace pace() const;
  // Reports a long wait, and returns for how many ticks nothing has moved.
  int Tick();

  // Issues nothing from the returned chunk on, until AddEpoch or Resume.
  uint64_t Pause();
  void Resume() { schedule_.Resume(); }
  // Its reducers have been added, and it starts no earlier than the pause.
  void AddEpoch(Epoch epoch);

  void AddReducer(uint32_t id, transport::Channel* channel, bool decodes) {
    remotes_.Attach(id, channel, decodes);
  }
  // Whether any chunk, issued or to come, may go to it.
  bool NeedsReducer(uint32_t id) const;
  // How many of its results have been taken.
  uint64_t Taken(uint32_t id) const {
    return remotes_[remotes_.OwnerOf(id)].awaited.first_number();
  }
  // Lets go of its channel, and returns the results that were held there. From now on its chunks
  // are salvaged.
  std::vector<std::string> LeaveReducer(uint32_t id);

  // Once it has been given one.
  const Epoch& epoch() const { return schedule_.plan().epoch(); }
  uint64_t chunks_issued() const { return flights_.issued(); }
  std::optional<Sample> TakeSample() { return meter_.Take(); }
  const Blame& blame() const { return blame_; }
  // Whether a piece that this rank does not expect is in the way.
  bool found_stray() const {
    return collector_.found_stray() || owner_.found_stray() || salvage_.found_stray();
  }
  // The rank or reducer, as in Chunk::owner, that has sent a payload that cannot be decoded; or
  // kNobody.
  int corrupt() const { return std::max(owner_.corrupt(), collector_.corrupt()); }
  bool encodes() const { return choice_.Duty(/*worthwhile=*/true) != 0; }
  metrics::CodecBytes TakeCodecBytes() { return choice_.TakeBytes(); }

 private:
  bool Own();
  bool Sum(Flight& flight);
  bool Retire();

  transport::Port& port_;
  Backlog& backlog_;
  const Salvage& salvage_;
  const transport::Network& network_;
  metrics::GroupObserver& observer_;

  Schedule schedule_;
  Remotes remotes_;
  Flights flights_;
  Window window_;
  Lender lender_;
  Bulletin bulletin_;
  CodecChoice choice_;
  Coder coder_;
  OwnTerms terms_;
  Issuer issuer_;
  Owner owner_;
  Blame blame_;
  Meter meter_;
  Collector collector_;
  Rescuer rescuer_;
  Shortcut shortcut_;

  uint64_t moves_at_tick_ = 0;
  int stalled_ticks_ = 0;
};

}  // namespace weft::collnet

#endif  // WEFT_COLLNET_STRAND_STRAND_H_
