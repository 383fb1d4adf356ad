#include "collnet/strand/blame.h"

namespace weft::collnet {

int Blame::Blocker() const {
  if (!flights_.owned.empty() && owner_.missing() != kNobody) return owner_.missing();
  if (!OldestWaits()) return kNobody;
  // An owner of others' data may be waiting too, and is not to blame.
  const Chunk& chunk = flights_.chunks.front().chunk;
  return chunk.owner == chunk.contributor && chunk.owner != remotes_.rank() ? chunk.owner : kNobody;
}

int Blame::Awaited() const {
  if (!OldestWaits()) return kNobody;
  const int owner = flights_.chunks.front().chunk.owner;
  if (owner == kEveryone || owner == remotes_.rank()) return owner_.missing();
  return remotes_.IsReducer(owner) ? kNobody : owner;
}

void Blame::EndWait(Nanos now) {
  if (waiting() && has_suspect() && suspect_ != remotes_.rank())
    observer_.WaitedFor(suspect_, now - since_);
  since_ = 0;
}

}  // namespace weft::collnet
