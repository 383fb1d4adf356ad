#ifndef WEFT_CONTROL_ADMIN_JOB_METRICS_H_
#define WEFT_CONTROL_ADMIN_JOB_METRICS_H_

#include "metrics/report.h"

namespace weft::control {

class JobRegistry;

// The coordinator's series about jobs and sidecars.
void CollectJobMetrics(JobRegistry& registry, metrics::Report& report);

}  // namespace weft::control

#endif  // WEFT_CONTROL_ADMIN_JOB_METRICS_H_
