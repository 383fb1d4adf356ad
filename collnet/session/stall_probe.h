// Finds out why a collective does not move. Data is checked against a digest, so ranks that
// disagree can only stall each other. These messages name them, and cost a healthy group nothing.
#ifndef WEFT_COLLNET_SESSION_STALL_PROBE_H_
#define WEFT_COLLNET_SESSION_STALL_PROBE_H_

#include <optional>

#include "collnet/session/mesh.h"
#include "collnet/strand/backlog.h"
#include "collnet/strand/strand.h"
#include "collnet/wire/messages.h"

namespace weft::collnet {

// Call it each tick, with what Strand::Tick returned. Tells the ranks that may disagree what this
// one has called. Fails the group if, long after, a stray piece or a rank that has left is in the
// way.
std::optional<Failure> ProbeStall(int stalled_ticks, Mesh& mesh, const Backlog& backlog,
                                  const Strand& strand);

// Fails the group if `own_rank` called something other than what `rank` is waiting in.
std::optional<Failure> CompareCalls(int own_rank, const Backlog& backlog, int rank,
                                    const Waiting& waiting);

}  // namespace weft::collnet

#endif  // WEFT_COLLNET_SESSION_STALL_PROBE_H_
