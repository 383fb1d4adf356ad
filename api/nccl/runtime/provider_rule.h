#ifndef WEFT_API_NCCL_RUNTIME_PROVIDER_RULE_H_
#define WEFT_API_NCCL_RUNTIME_PROVIDER_RULE_H_

#include <string_view>

#include "absl/status/status.h"
#include "transport/discovery/discovery.h"

namespace weft::nccl {

// NCCL would use an RDMA device by itself, so a plugin that put tcp in its place would slow the job
// down many times over. That is an error unless `requested`, FI_PROVIDER's value, asks for tcp.
absl::Status CheckProvider(const transport::Discovery& discovery, std::string_view requested);

}  // namespace weft::nccl

#endif  // WEFT_API_NCCL_RUNTIME_PROVIDER_RULE_H_
