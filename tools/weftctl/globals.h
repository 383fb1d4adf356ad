#ifndef WEFT_TOOLS_WEFTCTL_GLOBALS_H_
#define WEFT_TOOLS_WEFTCTL_GLOBALS_H_

#include <string>

#include "base/clock.h"

namespace weft::weftctl {

inline constexpr char kDefaultCoordinator[] = "127.0.0.1:7470";

// The options that every verb takes. They are set by the time an action runs.
struct Globals {
  std::string coordinator;
  std::string sidecar;  // A socket's path or HOST:PORT, to ask instead; or empty.
  bool json = false;
  Nanos timeout = 5 * kSecond;  // For one call.
};

}  // namespace weft::weftctl

#endif  // WEFT_TOOLS_WEFTCTL_GLOBALS_H_
