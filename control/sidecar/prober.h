#ifndef WEFT_CONTROL_SIDECAR_PROBER_H_
#define WEFT_CONTROL_SIDECAR_PROBER_H_

#include <string>

#include "absl/status/statusor.h"
#include "transport/host.h"

namespace weft::control {

struct Measurement {
  double latency_us = 0;
  double forward_mbps = 0;
  double backward_mbps = 0;
};

// Meets one peer under `name` at the coordinator, and times collectives with it over fabric lanes,
// as a job would run them. `rank` is 0 or 1. Sends for about half a second, and blocks for at most
// ten.
absl::StatusOr<Measurement> MeasureLink(const transport::HostOptions& options,
                                        const std::string& coordinator, const std::string& name,
                                        int rank);

}  // namespace weft::control

#endif  // WEFT_CONTROL_SIDECAR_PROBER_H_
