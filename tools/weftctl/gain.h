#ifndef WEFT_TOOLS_WEFTCTL_GAIN_H_
#define WEFT_TOOLS_WEFTCTL_GAIN_H_

#include <string>

#include "control/proto/jobs.pb.h"

namespace weft::weftctl {

// A few printable lines.
std::string GainText(const v1::Gain& gain);

}  // namespace weft::weftctl

#endif  // WEFT_TOOLS_WEFTCTL_GAIN_H_
