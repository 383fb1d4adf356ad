// Reducers that hold a job up. Ranks route round one in time, but only an operator can mend it.
#include <algorithm>
#include <map>
#include <set>
#include <string>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "control/diagnosis/scene.h"

namespace weft::diagnosis {
namespace {

// On a busy host a sound reducer can pause for less. Ranks leave it after 5 s.
constexpr double kReducerSilence = 3;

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
  struct Complaint {
    std::set<std::string_view> nodes;
    int ranks = 0;
    double silent = 0;
  };
  std::map<std::string, std::string> findings;
  bool suspected = false;
  for (const auto& [key, communicator] : scene.communicators()) {
    std::map<std::string, Complaint> complaints;
    std::set<std::string_view> nodes;
    for (const auto& [member, participant] : communicator) {
      nodes.insert(participant.process->node());
      const v1::Group::ReducerTrouble& trouble = participant.group->reducer_trouble();
      if (!participant.live() || trouble.silent() == 0) continue;
      Complaint& complaint = complaints[trouble.name()];
      complaint.nodes.insert(participant.process->node());
      complaint.silent = std::max(complaint.silent, trouble.silent());
      ++complaint.ranks;
    }
    for (const auto& [name, complaint] : complaints) {
      suspected = true;
      // The few that hear nothing may be the ones that are cut off.
      if (complaint.ranks < 2 || 2 * complaint.nodes.size() <= nodes.size() ||
          complaint.silent < kReducerSilence)
        continue;
      findings[name] = absl::StrCat(" has not answered for ", SecondsText(complaint.silent),
                                    ", and the ranks will soon go on without it");
    }
  }
  // Otherwise the ranks that wait for it would be called stuck.
  if (findings.empty() && suspected && FindWait(scene))
    return scene.Verdict(kUnknown, {},
                         "ranks wait, and some have not heard from a reducer for a moment");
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
