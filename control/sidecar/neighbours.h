#ifndef WEFT_CONTROL_SIDECAR_NEIGHBOURS_H_
#define WEFT_CONTROL_SIDECAR_NEIGHBOURS_H_

#include <cstdint>
#include <map>
#include <span>

#include "collnet/agent/messages.h"
#include "control/proto/jobs.pb.h"

namespace weft::control {

// Under NCCL the ranks of a node meet in GPU memory, where nobody notices that one has gone, and
// only some have connections to other nodes. So their sidecar tells those that wait in a collective
// which an ended or failed neighbour never finished. The result is by incarnation.
std::multimap<uint64_t, agent::NeighbourLost> FindLostNeighbours(
    std::span<const v1::Process> processes);

}  // namespace weft::control

#endif  // WEFT_CONTROL_SIDECAR_NEIGHBOURS_H_
