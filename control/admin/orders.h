// The admin calls that sidecars must carry out. control/proto/admin.proto describes them.
#ifndef WEFT_CONTROL_ADMIN_ORDERS_H_
#define WEFT_CONTROL_ADMIN_ORDERS_H_

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "control/admin/job_registry.h"
#include "control/proto/jobs.pb.h"

namespace weft::control {

// These two wait a few seconds for sidecars. Dump returns encoded v1::Processes, by rank.
absl::StatusOr<std::vector<std::string>> Dump(JobRegistry& registry, const v1::JobRequest& request);
absl::StatusOr<v1::AbortResponse> Abort(JobRegistry& registry, const v1::AbortRequest& request);

// The pods of the sidecars that can take an order, by id: all, or those with running ranks of
// `job`.
absl::StatusOr<std::map<uint64_t, std::string>> Pods(JobRegistry& registry, const std::string& job);

}  // namespace weft::control

#endif  // WEFT_CONTROL_ADMIN_ORDERS_H_
