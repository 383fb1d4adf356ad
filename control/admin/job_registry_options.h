#ifndef WEFT_CONTROL_ADMIN_JOB_REGISTRY_OPTIONS_H_
#define WEFT_CONTROL_ADMIN_JOB_REGISTRY_OPTIONS_H_

#include <functional>
#include <string>

#include "base/clock.h"

namespace weft::control {

// A change of verdict, or an abort.
struct JobEvent {
  std::string json;  // A weft.v1.Event on one line.
  std::string verdict;
  std::string summary;
  bool fault = false;
};

struct JobRegistryOptions {
  Nanos patience = 2 * kSecond;
  // How long a job that has ended keeps its series, and how long it can be asked about.
  Nanos series_lifetime = 600 * kSecond;
  Nanos job_lifetime = 24 * 3600 * kSecond;
  // May be empty. Called for one event at a time, with locks held.
  std::function<void(const JobEvent&)> on_event;
};

}  // namespace weft::control

#endif  // WEFT_CONTROL_ADMIN_JOB_REGISTRY_OPTIONS_H_
