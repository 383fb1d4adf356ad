#ifndef WEFT_CONTROL_DIAGNOSIS_ATTEMPTS_H_
#define WEFT_CONTROL_DIAGNOSIS_ATTEMPTS_H_

#include <vector>

#include "control/proto/jobs.pb.h"

namespace weft::diagnosis {

// Splits the processes that ran under one job name into attempts, oldest first. A restarted pod
// often repeats WEFT_ATTEMPT, so a rank that appears twice also starts a new one. A process that
// outlives a restart and joins the newcomers is in both. Pure.
//
// `processes` are in the order in which they started.
std::vector<std::vector<const v1::Process*>> SplitAttempts(
    const std::vector<const v1::Process*>& processes);

}  // namespace weft::diagnosis

#endif  // WEFT_CONTROL_DIAGNOSIS_ATTEMPTS_H_
