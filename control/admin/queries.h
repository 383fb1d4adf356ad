// The admin calls that a job registry can answer by itself. control/proto/admin.proto describes
// them.
#ifndef WEFT_CONTROL_ADMIN_QUERIES_H_
#define WEFT_CONTROL_ADMIN_QUERIES_H_

#include "absl/status/statusor.h"
#include "control/admin/job_file.h"
#include "control/admin/job_registry.h"
#include "control/proto/jobs.pb.h"
#include "control/rpc/scope.h"

namespace weft::control {

v1::ListJobsResponse ListJobs(JobRegistry& registry, const rpc::Scope& scope);
absl::StatusOr<v1::Job> GetJob(JobRegistry& registry, const v1::JobRequest& request);
absl::StatusOr<v1::Verdict> Why(JobRegistry& registry, const v1::JobRequest& request);

// The job without its processes.
v1::Job Summarize(const JobFile::Attempt& attempt);

}  // namespace weft::control

#endif  // WEFT_CONTROL_ADMIN_QUERIES_H_
