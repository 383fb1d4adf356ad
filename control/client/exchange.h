#ifndef WEFT_CONTROL_CLIENT_EXCHANGE_H_
#define WEFT_CONTROL_CLIENT_EXCHANGE_H_

#include "absl/status/statusor.h"
#include "control/client/rendezvous.h"

namespace weft::control {

// As Rendezvous, but with no coordinator: `options.exchange` passes each rank's handle to the
// others. The contacts have no keys.
absl::StatusOr<Membership> MeetByExchange(const RendezvousOptions& options);

}  // namespace weft::control

#endif  // WEFT_CONTROL_CLIENT_EXCHANGE_H_
