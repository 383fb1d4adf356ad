// Adds Weft to a pod. What is added comes from a *fragment* of a pod, which the chart writes: this
// knows only how to merge the two, so that what the user wrote wins. Pure.
#ifndef WEFT_CONTROL_KUBERNETES_INJECTION_H_
#define WEFT_CONTROL_KUBERNETES_INJECTION_H_

#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "control/kubernetes/document.h"

namespace weft::kubernetes {

// A fragment has an init container named weft-sidecar, and one container, with the variables and
// mounts for the pod's own.
absl::Status CheckFragment(const Json& fragment);

// False for a pod without the label, one that has opted out, and one that has Weft already.
bool WantsWeft(const Json& pod);

// Changes only the labels, the annotations, and the lists that kInjectedLists names in the spec.
// Returns warnings for the pod's author.
absl::StatusOr<std::vector<std::string>> Inject(const Json& fragment,
                                                std::string_view kubernetes_namespace, Json& pod);
inline constexpr std::array kInjectedLists = {"containers", "initContainers", "volumes",
                                              "imagePullSecrets"};

}  // namespace weft::kubernetes

#endif  // WEFT_CONTROL_KUBERNETES_INJECTION_H_
