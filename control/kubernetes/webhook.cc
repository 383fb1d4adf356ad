#include "control/kubernetes/webhook.h"

#include <fstream>
#include <string_view>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/log.h"
#include "base/status.h"
#include "control/admin/json.h"
#include "control/kubernetes/document.h"
#include "control/kubernetes/injection.h"

namespace weft::kubernetes {
namespace {

absl::StatusOr<std::string> ReadText(const std::string& path) {
  std::ifstream file(path);
  if (!file) return base::ErrnoError("reading " + path);
  std::string text;
  std::getline(file, text, '\0');
  return text;
}

absl::StatusOr<Json> ReadFragment(const Webhook::Files& files) {
  WEFT_ASSIGN_OR_RETURN(const std::string text, ReadText(files.fragment));
  absl::StatusOr<Json> fragment = Parse(text);
  if (const absl::Status status = fragment.ok() ? CheckFragment(*fragment) : fragment.status();
      !status.ok()) {
    return absl::InvalidArgumentError(
        absl::StrCat("--pod ", files.fragment, ": ", status.message()));
  }
  if (files.ca.empty()) return fragment;
  WEFT_ASSIGN_OR_RETURN(const std::string ca, ReadText(files.ca));
  // Whoever may read a pod sees its annotations.
  if (!absl::StrContains(ca, "BEGIN CERTIFICATE") || absl::StrContains(ca, "PRIVATE KEY")) {
    return absl::InvalidArgumentError(
        absl::StrCat("--ca ", files.ca, " must be a PEM file with certificates, and no key"));
  }
  Edit(*fragment, "metadata", "annotations", "weft-ca") = String(ca);
  return fragment;
}

// A JSON patch that puts the changed parts of `pod` in place.
std::string PatchFor(const Json& pod) {
  Json patch;
  const auto put = [&](const char* parent, const char* key) {
    if (!Exists(At(pod, parent, key))) return;
    Json& operation = *patch.mutable_list_value()->add_values();
    Edit(operation, "op") = String("add");  // It replaces what is there.
    Edit(operation, "path") = String(absl::StrCat("/", parent, "/", key));
    Edit(operation, "value") = At(pod, parent, key);
  };
  put("metadata", "labels");
  put("metadata", "annotations");
  for (const char* list : kInjectedLists) put("spec", list);
  return control::ToJson(patch);
}

absl::Status Mutate(const Webhook::Files& files, const Json& request, Json& response) {
  WEFT_ASSIGN_OR_RETURN(const Json fragment, ReadFragment(files));
  Json pod = At(request, "object");
  WEFT_ASSIGN_OR_RETURN(const std::vector<std::string> warnings,
                        Inject(fragment, TextAt(request, "namespace"), pod));
  Edit(response, "patchType") = String("JSONPatch");
  Edit(response, "patch") = String(absl::Base64Escape(PatchFor(pod)));
  for (const std::string& warning : warnings)
    EditList(response, "warnings").Add(String(base::Printable(warning)));
  return absl::OkStatus();
}

}  // namespace

absl::Status Webhook::CheckFiles() const { return ReadFragment(files_).status(); }

absl::StatusOr<std::string> Webhook::Answer(const std::string& review) {
  WEFT_ASSIGN_OR_RETURN(const Json asked, Parse(review));
  const Json& request = At(asked, "request");
  if (TextAt(request, "uid").empty())
    return absl::InvalidArgumentError("expected an AdmissionReview of admission.k8s.io/v1");
  Json answer;
  Edit(answer, "apiVersion") = String("admission.k8s.io/v1");
  Edit(answer, "kind") = String("AdmissionReview");
  Json& response = Edit(answer, "response");
  Edit(response, "uid") = At(request, "uid");
  // A pod's containers cannot change once it exists.
  const bool wanted = TextAt(request, "kind", "kind") == "Pod" &&
                      TextAt(request, "operation") == "CREATE" && WantsWeft(At(request, "object"));
  const absl::Status status = wanted ? Mutate(files_, request, response) : absl::OkStatus();
  Edit(response, "allowed").set_bool_value(status.ok());
  if (!status.ok()) {
    Edit(response, "status", "message") = String(base::Printable(status.message()));
    base::LogWarning(
        absl::StrCat("refused a pod in ", TextAt(request, "namespace"), ": ", status.message()));
  }
  ++pods_[!wanted ? kSkipped : status.ok() ? kInjected : kRefused];
  return control::ToJson(answer);
}

void Webhook::Collect(metrics::Report& report) const {
  constexpr std::array kNames = {"injected", "skipped", "refused"};
  for (size_t outcome = 0; outcome < kNames.size(); ++outcome) {
    report.Counter("weft_webhook_pods_total", "Pods that the API server has asked about.",
                   static_cast<double>(pods_[outcome]), {{"outcome", kNames[outcome]}});
  }
}

}  // namespace weft::kubernetes
