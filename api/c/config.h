#ifndef WEFT_API_C_CONFIG_H_
#define WEFT_API_C_CONFIG_H_

#include "absl/status/statusor.h"
#include "api/c/weft.h"
#include "collnet/settings.h"
#include "control/client/rendezvous.h"

namespace weft::api {

// Checks `given`, which may be null, and fills its gaps from `settings`. Leaves `contact` empty,
// and `name` if there is none. A single rank needs neither a coordinator nor a job.
absl::StatusOr<control::RendezvousOptions> ResolveConfig(const weft_config* given,
                                                         const collnet::Settings& settings);
absl::StatusOr<collnet::Compression> ResolveCompression(const weft_config* given,
                                                        const collnet::Settings& settings);

}  // namespace weft::api

#endif  // WEFT_API_C_CONFIG_H_
