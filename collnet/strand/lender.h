#ifndef WEFT_COLLNET_STRAND_LENDER_H_
#define WEFT_COLLNET_STRAND_LENDER_H_

#include <cstdint>

#include "base/queue.h"
#include "collnet/strand/backlog.h"
#include "collnet/strand/flights.h"
#include "collnet/strand/remotes.h"
#include "collnet/wire/piece.h"
#include "transport/channel/channel.h"
#include "transport/channel/shared_heap.h"

namespace weft::collnet {

// Lets peers on this host use weft_alloc buffers in place, and keeps a chunk in flight until they
// have let go. Belongs to one strand.
class Lender {
 public:
  // All must outlive it.
  Lender(const transport::SharedHeap& heap, const Backlog& backlog, Remotes& remotes,
         Flights& flights)
      : heap_(heap), backlog_(backlog), remotes_(remotes), flights_(flights) {}

  // The chunk's buffers as `channel`'s peer can use them. Either may be none.
  Loans Lend(const Flight& flight, transport::Channel& channel, bool with_out) const;
  // For a loan that no result will answer: it ends when the peer releases the stream up to `end`.
  void AwaitRelease(Flight& flight, transport::Channel& channel, int stream, uint64_t end);
  // Sends a chunk that only this rank has as a loan, if every peer can take one.
  bool LendToAll(Flight& flight);
  // Returns whether any loan has ended.
  bool Reclaim();

 private:
  struct Loan {
    uint64_t chunk = 0;
    transport::Channel* channel = nullptr;
    int stream = 0;
    uint64_t end = 0;
  };

  const transport::SharedHeap& heap_;
  const Backlog& backlog_;
  Remotes& remotes_;
  Flights& flights_;
  base::Queue<Loan> loans_;
};

}  // namespace weft::collnet

#endif  // WEFT_COLLNET_STRAND_LENDER_H_
