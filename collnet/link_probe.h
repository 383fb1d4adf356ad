#ifndef WEFT_COLLNET_LINK_PROBE_H_
#define WEFT_COLLNET_LINK_PROBE_H_

#include "absl/status/statusor.h"
#include "collnet/communicator.h"

namespace weft::collnet {

// Measures what rank 0's link carries, in Mbit/s, by having all other ranks send to it for some
// tens of milliseconds. That takes little CPU, so it finds the link's limit and not the cores'.
//
// Every rank of a group of two or more must call it, and it blocks. Only rank 0's `wanted` counts.
// The result is 0 on other ranks, and if it was not wanted.
absl::StatusOr<double> ProbeLink(Communicator& communicator, int rank, int size, bool wanted);

}  // namespace weft::collnet

#endif  // WEFT_COLLNET_LINK_PROBE_H_
