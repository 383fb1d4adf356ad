// Values that a rank or its sidecar writes, and that diagnosis gives a meaning to.
#ifndef WEFT_COLLNET_AGENT_CONVENTIONS_H_
#define WEFT_COLLNET_AGENT_CONVENTIONS_H_

#include <cstdint>

namespace weft::agent {

// The id of a group in the page that stands for a join that failed. No real group has it.
inline constexpr uint64_t kUnmetGroup = 0;

// In the error of a group that an operator aborted, before the reason.
inline constexpr char kOperatorAbort[] = "weftctl abort: ";

// The most that a trainer is given to save its work, once it is told to stop.
inline constexpr int kStopGraceSeconds = 600;

// Notes. NCCL never says that it has passed a table over, so the first two stand until it calls the
// table's init. A reason follows the last.
inline constexpr char kNoTuner[] =
    "NCCL has not loaded Weft's tuner, so WEFT_COLLNET has no effect (see NCCL_TUNER_PLUGIN)";
inline constexpr char kNoProfiler[] =
    "NCCL has not loaded Weft's profiler, so its collectives are unseen (see NCCL_PROFILER_PLUGIN)";
inline constexpr char kNoCollNet[] = "CollNet is not used: ";

}  // namespace weft::agent

#endif  // WEFT_COLLNET_AGENT_CONVENTIONS_H_
