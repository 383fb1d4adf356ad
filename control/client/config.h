#ifndef WEFT_CONTROL_CLIENT_CONFIG_H_
#define WEFT_CONTROL_CLIENT_CONFIG_H_

#include "absl/status/statusor.h"
#include "collnet/settings.h"
#include "control/client/rendezvous.h"
#include "control/client/weft.h"

namespace weft::control {

// Checks `config`, which may be null, and fills its gaps from `settings`. Leaves `contact` empty,
// and `name` if there is none. A single rank needs neither a coordinator nor a job.
absl::StatusOr<RendezvousOptions> ResolveConfig(const weft_config* config,
                                                const collnet::Settings& settings);

}  // namespace weft::control

#endif  // WEFT_CONTROL_CLIENT_CONFIG_H_
