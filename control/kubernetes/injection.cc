#include "control/kubernetes/injection.h"

#include <algorithm>
#include <cstdint>
#include <set>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/status.h"

namespace weft::kubernetes {
namespace {

constexpr char kLabel[] = "weft-job";
constexpr char kSidecar[] = "weft-sidecar";
constexpr char kContainersAnnotation[] = "weft-containers";

Json Variable(std::string_view name, std::string_view value) {
  Json variable;
  Edit(variable, "name") = String(name);
  Edit(variable, "value") = String(value);
  return variable;
}

const Json* FindVariable(const Json& container, std::string_view name) {
  return Find(ListAt(container, "env"), "name", name);
}

// Appends those of `items` whose `key` no item of `list` has.
void AddMissing(const JsonList& items, std::string_view key, JsonList& list) {
  for (const Json& item : items) {
    if (Find(list, key, TextAt(item, key)) == nullptr) *list.Add() = item;
  }
}

// `added` go first, so that the container's own may refer to them.
void AddVariables(JsonList added, Json& container) {
  added.erase(std::remove_if(added.begin(), added.end(),
                             [&](const Json& variable) {
                               return FindVariable(container, TextAt(variable, "name")) != nullptr;
                             }),
              added.end());
  added.MergeFrom(ListAt(container, "env"));
  EditList(container, "env") = std::move(added);
}

void SetVariable(const Json& variable, Json& container) {
  for (Json& known : EditList(container, "env")) {
    if (TextAt(known, "name") != TextAt(variable, "name")) continue;
    known = variable;
    return;
  }
  *EditList(container, "env").Add() = variable;
}

// "true" would put all of a namespace's jobs under one name.
std::string NameOfJob(const Json& pod) {
  const Json& metadata = At(pod, "metadata");
  const std::string& given = TextAt(metadata, "labels", kLabel);
  if (!given.empty() && !absl::EqualsIgnoreCase(given, "true")) return given;
  for (const char* label : {"jobset.sigs.k8s.io/jobset-name", "training.kubeflow.org/job-name"}) {
    if (Exists(At(metadata, "labels", label))) return TextAt(metadata, "labels", label);
  }
  const JsonList& owners = ListAt(metadata, "ownerReferences");
  if (!owners.empty()) return TextAt(owners[0], "name");
  return TextAt(metadata, TextAt(metadata, "name").empty() ? "generateName" : "name");
}

absl::StatusOr<std::vector<Json*>> ChooseContainers(Json& pod) {
  std::set<std::string> names =
      absl::StrSplit(TextAt(pod, "metadata", "annotations", kContainersAnnotation),
                     absl::ByAnyChar(", \t\r\n"), absl::SkipEmpty());
  const bool all = names.empty();
  std::vector<Json*> chosen;
  for (Json& container : EditList(pod, "spec", "containers")) {
    if (all || names.erase(TextAt(container, "name")) > 0) chosen.push_back(&container);
  }
  if (!names.empty()) {
    return absl::InvalidArgumentError(absl::StrCat("the annotation ", kContainersAnnotation,
                                                   " names '", *names.begin(),
                                                   "', which is not a container of this pod"));
  }
  if (chosen.empty()) return absl::InvalidArgumentError("the pod has no container");
  return chosen;
}

// Half of Weft's variables beside another plugin's would stop NCCL from starting.
bool NamesAnotherNet(const Json& container) {
  return std::ranges::any_of(std::array{"NCCL_NET", "NCCL_NET_PLUGIN"}, [&](const char* name) {
    const Json* variable = FindVariable(container, name);
    return variable != nullptr && !absl::StrContainsIgnoreCase(TextAt(*variable, "value"), "weft");
  });
}

void Equip(const Json& model, const Json& job, Json& container,
           std::vector<std::string>& warnings) {
  const std::string name = TextAt(container, "name");
  const bool other_net = NamesAnotherNet(container);
  if (other_net) {
    warnings.push_back(absl::StrCat(
        "container ", name, " sets NCCL_NET or NCCL_NET_PLUGIN, so NCCL will not use Weft"));
  }
  if (!ListAt(container, "envFrom").empty()) {
    warnings.push_back(absl::StrCat(
        "in container ", name, ", Weft's variables override envFrom; to keep one, put it in env"));
  }
  JsonList variables;
  *variables.Add() = job;
  for (const Json& variable : ListAt(model, "env")) {
    if (!other_net || !TextAt(variable, "name").starts_with("NCCL_")) *variables.Add() = variable;
  }
  AddVariables(std::move(variables), container);
  AddMissing(ListAt(model, "volumeMounts"), "mountPath", EditList(container, "volumeMounts"));
}

// It must agree with the ranks on the job, the coordinator and the network.
void FitSidecar(const std::vector<Json*>& trainers, const Json& job, Json& sidecar,
                std::vector<std::string>& warnings) {
  JsonList own;
  *own.Add() = job;
  AddVariables(std::move(own), sidecar);
  for (const Json& variable : ListAt(*trainers[0], "env")) {
    const std::string& name = TextAt(variable, "name");
    if (!name.starts_with("WEFT_") && !name.starts_with("FI_") && name != "NCCL_SOCKET_IFNAME")
      continue;
    // The sidecar lacks what it refers to, and would not start on the text as it stands.
    if (absl::StrContains(TextAt(variable, "value"), "$(")) {
      warnings.push_back(
          absl::StrCat(name, " refers to another variable, so Weft's sidecar does not get it"));
    } else {
      SetVariable(variable, sidecar);
    }
  }
  int64_t gpus = 0;
  for (const Json* trainer : trainers) {
    int own_gpus = 0;
    if (absl::SimpleAtoi(TextAt(*trainer, "resources", "limits", "nvidia.com/gpu"), &own_gpus))
      gpus += own_gpus;
  }
  if (gpus > 0) SetVariable(Variable("RANKS_PER_POD", absl::StrCat(gpus)), sidecar);
}

}  // namespace

absl::Status CheckFragment(const Json& fragment) {
  if (Find(ListAt(fragment, "spec", "initContainers"), "name", kSidecar) != nullptr &&
      ListAt(fragment, "spec", "containers").size() == 1) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError(
      absl::StrCat("expected a pod's JSON, with one of spec.containers, and ", kSidecar,
                   " in spec.initContainers"));
}

bool WantsWeft(const Json& pod) {
  const Json& label = At(pod, "metadata", "labels", kLabel);
  if (!Exists(label) || absl::EqualsIgnoreCase(label.string_value(), "false")) return false;
  for (const char* list : {"initContainers", "containers"}) {
    for (const Json& container : ListAt(pod, "spec", list)) {
      if (TextAt(container, "name") == kSidecar) return false;
      for (const char* name : {"WEFT_TOKEN_FILE", "WEFT_TLS_DIR", "WEFT_SIDECAR"}) {
        if (FindVariable(container, name) != nullptr) return false;
      }
    }
  }
  return true;
}

absl::StatusOr<std::vector<std::string>> Inject(const Json& fragment,
                                                std::string_view kubernetes_namespace, Json& pod) {
  WEFT_RETURN_IF_ERROR(CheckFragment(fragment));
  const Json job = Variable("WEFT_JOB", absl::StrCat(kubernetes_namespace, "/", NameOfJob(pod)));
  WEFT_ASSIGN_OR_RETURN(const std::vector<Json*> trainers, ChooseContainers(pod));
  for (const char* map : {"labels", "annotations"}) {
    for (const auto& [key, value] : At(fragment, "metadata", map).struct_value().fields()) {
      if (!Exists(At(pod, "metadata", map, key))) Edit(pod, "metadata", map, key) = value;
    }
  }
  const Json& spec = At(fragment, "spec");
  for (const char* list : {"initContainers", "volumes", "imagePullSecrets"})
    AddMissing(ListAt(spec, list), "name", EditList(pod, "spec", list));
  std::vector<std::string> warnings;
  const Json& restricted = At(ListAt(spec, "initContainers")[0], "securityContext");
  for (Json& container : EditList(pod, "spec", "initContainers")) {
    if (TextAt(container, "name") == kSidecar) FitSidecar(trainers, job, container, warnings);
    // The PyTorchJob operator adds it to wait for the master, and a job's author cannot change it.
    if (TextAt(container, "name") == "init-pytorch" && Exists(restricted) &&
        At(container, "securityContext").struct_value().fields().empty()) {
      Edit(container, "securityContext") = restricted;
    }
  }
  for (Json* trainer : trainers) Equip(ListAt(spec, "containers")[0], job, *trainer, warnings);
  if (At(pod, "spec", "hostNetwork").bool_value() &&
      TextAt(pod, "spec", "dnsPolicy") != "ClusterFirstWithHostNet") {
    warnings.emplace_back(
        "with hostNetwork, set dnsPolicy: ClusterFirstWithHostNet, or Weft's coordinator may not "
        "be "
        "found");
  }
  return warnings;
}

}  // namespace weft::kubernetes
