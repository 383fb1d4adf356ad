#ifndef WEFT_COLLNET_ENGINE_PIPELINE_H_
#define WEFT_COLLNET_ENGINE_PIPELINE_H_

#include <cstddef>
#include <cstdint>
#include <deque>
#include <limits>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "collnet/engine/backlog.h"
#include "collnet/engine/owner.h"
#include "collnet/engine/piece.h"
#include "collnet/engine/salvage.h"
#include "collnet/engine/shortcut.h"
#include "collnet/engine/window.h"
#include "collnet/plan/plan.h"
#include "metrics/group_observer.h"
#include "transport/channel.h"
#include "transport/network.h"
#include "transport/queue.h"
#include "transport/shared_heap.h"

namespace weft::collnet {

// A rank's data path. Each chunk of the backlog passes four stages:
//
//   Issue    cut it and send this rank's contribution, when the window and credit allow
//   Own      reduce it, if this rank owns it
//   Collect  take its result from the owner
//   Retire   complete the requests that it finishes
//
// All ranks issue the same chunks in the same order, and every stream is a FIFO. So the oldest
// unfinished chunk is first in every queue that it needs, and nothing can deadlock.
class Pipeline {
 public:
  struct Parts {
    int rank = 0;
    Staging staging;
    std::vector<transport::Channel*> channels;  // By rank; null for this one.
    transport::Port* port = nullptr;            // Theirs.
    Backlog* backlog = nullptr;
    Salvage* salvage = nullptr;
    const transport::SharedHeap* heap = nullptr;
    const transport::Network* network = nullptr;
    metrics::GroupObserver* observer = nullptr;
  };

  // All that `parts` points to must outlive the pipeline. It starts paused, with no epoch.
  explicit Pipeline(const Parts& parts);

  // As on Group.
  std::optional<Nanos> TryShortcut(const Signature& signature, const Range& whole, Nanos patience);

  bool Poll();
  // Reports a long wait, and returns for how many ticks nothing has moved.
  int Tick();

  // Issues nothing from the returned chunk on, until Schedule or Resume.
  uint64_t Pause();
  void Resume() { pause_at_ = std::numeric_limits<uint64_t>::max(); }
  // Its reducers have been added, and it starts no earlier than the pause.
  void Schedule(Epoch epoch);

  void AddReducer(uint32_t id, transport::Channel* channel);
  // Whether any chunk, issued or to come, may go to it.
  bool NeedsReducer(uint32_t id) const;
  // How many of its results have been taken.
  uint64_t Taken(uint32_t id) const;
  // Lets go of its channel, and returns the results that were held there. From now on its chunks
  // are salvaged.
  std::vector<std::string> LeaveReducer(uint32_t id);

  uint64_t chunks_issued() const { return chunks_.next_number(); }
  // The rank whose own data is missing, and the rank that the oldest chunk needs a piece from,
  // which may be waiting too. Either may be Owner::kNobody.
  int Blocker() const;
  int Awaited() const;
  // Whether a piece that this rank does not expect is in the way.
  bool found_stray() const {
    return found_stray_ || owner_.found_stray() || salvage_.found_stray();
  }

 private:
  struct Held {
    uint64_t mark = 0;
    std::span<const std::byte> record;
  };
  // A rank or a reducer, as an owner of chunks.
  struct Remote {
    transport::Channel* channel = nullptr;
    transport::Queue<uint64_t> awaited;  // Chunks whose results it owes.
    size_t awaited_bytes = 0;
    // Reducers only. A result stays in its slot until every rank is known to have it.
    transport::Queue<Held> held;
    uint64_t redone = 0;  // Contributions before this index have gone to stand-ins.
  };
  struct Flight {
    Chunk chunk;
    PieceHeader header;
    Cursor after;
    size_t range = 0;
    bool streaming = false;
    int waits = 0;  // Stages and loans that it still needs.
  };
  struct Loan {
    uint64_t chunk = 0;
    transport::Channel* channel = nullptr;
    int stream = 0;
    uint64_t mark = 0;
  };

  // The four stages, in pipeline.cc.
  bool Issue();
  bool IssueOne();
  PieceHeader NextHeader(const Signature& signature, uint64_t digest) const;
  bool HasCredit(const Chunk& chunk);
  void Contribute(Flight& flight, Remote& to);
  bool Own();
  bool Collect(int owner);
  bool CopyResult(const Flight& flight, const Piece& piece, transport::Channel* channel);
  void Collected(Remote& remote);
  void Retire();
  void Flush();
  void EndWait(Nanos now);
  bool Contributes(const Chunk& chunk) const {
    return chunk.contributor == kEveryone || chunk.contributor == rank_;
  }
  // In pipeline_loans.cc.
  Loans Lend(const Flight& flight, transport::Channel& channel, bool with_out) const;
  bool LendToAll(Flight& flight);
  bool ReclaimLoans();
  // In pipeline_epochs.cc.
  void EnterEpoch();
  bool Rescue(int owner);
  void CopyInput(const Flight& flight, std::byte* data) const;

  const int rank_;
  const int ranks_;
  const Staging staging_;
  transport::Port& port_;
  Backlog& backlog_;
  Salvage& salvage_;
  const transport::SharedHeap& heap_;
  const transport::Network& network_;
  metrics::GroupObserver& observer_;

  std::vector<Remote> remotes_;  // By Chunk::owner.
  std::vector<int> in_use_;      // Those of them that have a channel.
  std::vector<int> orphans_;     // Reducers that have been left, and are still needed.
  Owner owner_;
  Shortcut shortcut_;
  bool sent_ahead_ = false;  // The shortcut has sent the next chunk.
  Window window_;
  std::optional<Plan> plan_;
  std::deque<Epoch> epochs_;  // Agreed, and not reached yet.
  uint64_t pause_at_ = 0;
  size_t bytes_per_turn_ = 0;
  size_t sent_in_turn_ = 0;

  uint64_t issuing_ = 0;  // The collective that `cursor_` is in.
  Cursor cursor_;
  transport::Queue<Flight> chunks_;
  transport::Queue<uint64_t> owned_;
  transport::Queue<Loan> loans_;
  bool found_stray_ = false;

  uint64_t pieces_ = 0;
  uint64_t pieces_at_tick_ = 0;
  int stalled_ticks_ = 0;
  Nanos waiting_since_ = 0;
  int waiting_for_ = Owner::kNobody;
};

}  // namespace weft::collnet

#endif  // WEFT_COLLNET_ENGINE_PIPELINE_H_
