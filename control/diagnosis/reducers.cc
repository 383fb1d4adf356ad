// Reducers that hold a job up. Ranks route round one in time, but only an operator can mend it.
#include <algorithm>
#include <map>
#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "control/diagnosis/scene.h"

namespace weft::diagnosis {
namespace {

constexpr double kSilence = 1.5;

// `findings` has what to say of each reducer.
Finding Blame(const Scene& scene, const std::map<std::string, std::string>& findings) {
  if (findings.empty()) return std::nullopt;
  v1::Verdict verdict = scene.Verdict(
      kSlow, {}, absl::StrJoin(findings, "; ", [](std::string* out, const auto& finding) {
        absl::StrAppend(out, "reducer ", finding.first, finding.second);
      }));
  verdict.set_cause(kReducer);
  for (const auto& [name, text] : findings) verdict.add_reducers(name);
  return verdict;
}

}  // namespace

Finding FindSilentReducer(const Scene& scene) {
  std::map<std::string, std::string> findings;
  for (const auto& [key, communicator] : scene.communicators()) {
    std::map<std::string, int> witnesses;
    for (const auto& [member, participant] : communicator) {
      const v1::Group::ReducerTrouble& trouble = participant.group->reducer_trouble();
      if (!participant.live() || trouble.silent() == 0) continue;
      // One rank that hears nothing may be the one that is cut off.
      if (++witnesses[trouble.name()] > 1 && trouble.silent() >= kSilence) {
        findings[trouble.name()] =
            absl::StrCat(" has not answered for ", SecondsText(trouble.silent()),
                         ", and the ranks will soon go on without it");
      }
    }
  }
  return Blame(scene, findings);
}

Finding FindSlowReducer(const Scene& scene) {
  std::map<std::string, std::string> findings;
  for (const auto& [key, communicator] : scene.communicators()) {
    for (const auto& [member, participant] : communicator) {
      const v1::Group::ReducerTrouble& trouble = participant.group->reducer_trouble();
      if (!participant.live() || trouble.name().empty() || trouble.silent() > 0) continue;
      findings[trouble.name()] =
          absl::StrCat(" is slow: it carries ", trouble.percent(),
                       "% of what it should, so its share has been cut; check its link and CPUs");
    }
  }
  return Blame(scene, findings);
}

}  // namespace weft::diagnosis
