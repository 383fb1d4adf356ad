#ifndef WEFT_COLLNET_SESSION_STRIPE_CURSOR_H_
#define WEFT_COLLNET_SESSION_STRIPE_CURSOR_H_

#include <algorithm>
#include <cstdint>

#include "base/shape.h"
#include "collnet/strand/backlog.h"
#include "metrics/group_observer.h"

namespace weft::collnet {

// How far a backlog's striped collectives have been handed on, by the striper or the combiner.
class StripeCursor {
 public:
  // Moves past collectives that are not striped. Returns the one that it is in, or null.
  Backlog::Collective* Seek(Backlog& backlog) {
    sequence_ = backlog.FirstFrom(sequence_, /*striped=*/true);
    return sequence_ == backlog.next() ? nullptr : &backlog[sequence_];
  }
  // `collective` came from Seek.
  void Advance(const Backlog::Collective& collective, uint64_t bytes) {
    offset_ += bytes;
    if (offset_ != collective.signature.bytes()) return;
    offset_ = 0;
    ++sequence_;
  }

  uint64_t sequence() const { return sequence_; }
  uint64_t offset() const { return offset_; }

 private:
  uint64_t sequence_ = 0;
  uint64_t offset_ = 0;
};

// A collective counts as having gone through reducers if any of its stripes did.
inline void NoteStripePath(Backlog::Collective& collective, bool strand_uses_reducers) {
  const bool reducers =
      strand_uses_reducers && ShapeOf(collective.signature.kind).owners == Shape::Owners::kWheel;
  collective.path =
      std::max(collective.path, reducers ? metrics::Path::kReducers : metrics::Path::kRanks);
}

}  // namespace weft::collnet

#endif  // WEFT_COLLNET_SESSION_STRIPE_CURSOR_H_
