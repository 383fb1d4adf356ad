#ifndef WEFT_COLLNET_AGENT_IDENTITY_H_
#define WEFT_COLLNET_AGENT_IDENTITY_H_

#include "collnet/agent/messages.h"
#include "collnet/settings.h"
#include "transport/discovery/discovery.h"

namespace weft::agent {

// What the environment and discovery say of this process. The rank stays -1 unless a launcher has
// set both it and the world size.
Identity MakeIdentity(const collnet::Settings& settings, const transport::Discovery& discovery);

}  // namespace weft::agent

#endif  // WEFT_COLLNET_AGENT_IDENTITY_H_
