#ifndef WEFT_API_NCCL_RUNTIME_PROVIDER_RULE_H_
#define WEFT_API_NCCL_RUNTIME_PROVIDER_RULE_H_

#include <string_view>

#include "absl/status/status.h"
#include "collnet/settings.h"
#include "transport/discovery/discovery.h"

namespace weft::nccl {

// NCCL would use an RDMA device by itself, so a plugin that put tcp in its place would slow the job
// down many times over. That is an error unless `requested`, FI_PROVIDER's value, asks for tcp.
absl::Status CheckProvider(const transport::Discovery& discovery, std::string_view requested);

// Whether the plugin shows NCCL any CollNet device. NCCL asks once, before anything is known of
// nodes or reducers, and does not say whether a communicator's config enables CollNet.
//
// It has one GPUDirect flag for a device's net and CollNet sides, and CPUs sum host memory. So
// where there is GPUDirect to lose, only a user who insists gets CollNet.
bool OffersCollNet(const collnet::Settings& settings, const transport::Discovery& discovery);

}  // namespace weft::nccl

#endif  // WEFT_API_NCCL_RUNTIME_PROVIDER_RULE_H_
