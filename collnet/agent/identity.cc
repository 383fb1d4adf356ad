#include "collnet/agent/identity.h"

#include "absl/strings/str_cat.h"
#include "transport/discovery/mapped_gpu.h"

namespace weft::agent {

Identity MakeIdentity(const collnet::Settings& settings, const transport::Discovery& discovery) {
  Identity identity{.job = settings.job,
                    .attempt = settings.attempt,
                    .pod = settings.pod,
                    .node = settings.node,
                    .gpu = transport::MappedGpu(),
                    .provider = discovery.provider};
  if (settings.rank.ok() && settings.world_size.ok() && *settings.rank < *settings.world_size) {
    identity.rank = *settings.rank;
    identity.world_size = *settings.world_size;
  }
  for (const transport::Device& device : discovery.devices) {
    absl::StrAppend(&identity.interfaces, identity.interfaces.empty() ? "" : ",", device.name);
  }
  return identity;
}

}  // namespace weft::agent
