// Whether Weft helps a job, from what its ranks last reported. Pure.
#ifndef WEFT_CONTROL_DIAGNOSIS_GAIN_H_
#define WEFT_CONTROL_DIAGNOSIS_GAIN_H_

#include "control/diagnosis/diagnose.h"
#include "control/proto/jobs.pb.h"

namespace weft::diagnosis {

// `verdict` is the one on the same evidence. Safe on any field values.
v1::Gain Assess(const Evidence& evidence, const v1::Verdict& verdict);

}  // namespace weft::diagnosis

#endif  // WEFT_CONTROL_DIAGNOSIS_GAIN_H_
