// What the admin service, its clients and sidecars must agree on.
#ifndef WEFT_CONTROL_ADMIN_LIMITS_H_
#define WEFT_CONTROL_ADMIN_LIMITS_H_

#include "base/clock.h"

namespace weft::control {

inline constexpr char kProbeJob[] = "weft-probe";

inline constexpr Nanos kReportPeriod = 500 * kMillisecond;
// How long the service waits for sidecars to abort or dump, and to finish one round of a probe.
inline constexpr Nanos kOrderTimeout = 3 * kSecond;
inline constexpr Nanos kProbeRoundTimeout = 15 * kSecond;

}  // namespace weft::control

#endif  // WEFT_CONTROL_ADMIN_LIMITS_H_
