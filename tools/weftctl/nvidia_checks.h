#ifndef WEFT_TOOLS_WEFTCTL_NVIDIA_CHECKS_H_
#define WEFT_TOOLS_WEFTCTL_NVIDIA_CHECKS_H_

#include <optional>
#include <string>

#include "tools/weftctl/finding.h"

namespace weft::weftctl {

Finding CheckNccl(const std::string& path);
// The NCCL that the PyTorch of the `python3` on PATH loads. Nothing if it has none.
std::optional<Finding> CheckPyTorchsNccl();
// Whether libweft's kernels can run. Nothing if there is no driver or no GPU.
std::optional<Finding> CheckGpus();

}  // namespace weft::weftctl

#endif  // WEFT_TOOLS_WEFTCTL_NVIDIA_CHECKS_H_
