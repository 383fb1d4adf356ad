#ifndef WEFT_CONTROL_ADMIN_PROBE_H_
#define WEFT_CONTROL_ADMIN_PROBE_H_

#include <functional>

#include "absl/status/statusor.h"
#include "control/admin/job_registry.h"

namespace weft::control {

// Has pairs of sidecars measure the path between them. In a round each has at most one partner, so
// no pod's link is shared. A lone sidecar measures the path to itself. Blocks, and stops between
// rounds once `cancelled`.
absl::StatusOr<v1::ProbeResponse> Probe(JobRegistry& registry, const v1::ProbeRequest& request,
                                        const std::function<bool()>& cancelled);

}  // namespace weft::control

#endif  // WEFT_CONTROL_ADMIN_PROBE_H_
