// Ranks that have not found each other. They have no communicator, so there is no record of who
// waits: only the coordinator's list of who has come, and the error of a join that gave up.
#include <algorithm>
#include <set>
#include <string>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "collnet/agent/conventions.h"
#include "control/diagnosis/scene.h"

namespace weft::diagnosis {
namespace {

constexpr char kNeverCame[] =
    " never came: not started, or given another WEFT_JOB or WEFT_COORDINATOR";

bool HasMet(const v1::Process& process) {
  return process.collectives() > 0 || Sum(process.sent_bytes()) > 0 ||
         std::ranges::any_of(process.groups(), [](const v1::Group& group) {
           return group.id() != agent::kUnmetGroup;
         });
}

double Age(const Scene& scene) {
  double age = 0;
  for (const auto& [rank, process] : scene.processes()) age = std::max(age, StartedAgo(*process));
  return age;
}

// The ranks that are missing here may have waited under another attempt at the same time.
Finding FindOtherAttempt(const Scene& scene) {
  const double age = Age(scene);
  double ended_ago = age;
  for (const auto& [rank, process] : scene.processes())
    ended_ago = std::min(ended_ago, EndedAgo(*process));
  Ranks strays;
  std::set<std::string> attempts;
  for (const v1::Process* other : scene.evidence().others) {
    const bool overlaps = EndedAgo(*other) < age && StartedAgo(*other) > ended_ago;
    if (!overlaps || HasMet(*other) || other->rank() < 0 || scene.Find(other->rank()) != nullptr)
      continue;
    strays.insert(other->rank());
    attempts.insert(other->attempt());
  }
  if (strays.empty()) return std::nullopt;
  Ranks own;
  for (const auto& [rank, process] : scene.processes()) own.insert(rank);
  const Ranks fewer = strays.size() == own.size()  ? Ranks()
                      : strays.size() < own.size() ? strays
                                                   : own;
  return scene.Verdict(
      kUnmet, fewer,
      absl::StrCat("the ranks cannot meet: WEFT_ATTEMPT is '",
                   scene.processes().begin()->second->attempt(), "' on ", List(own), ", but '",
                   absl::StrJoin(attempts, "' or '"), "' on ", List(strays)));
}

// Every member of `joinings` lacks some ranks.
v1::Verdict ExplainJoinings(const Scene& scene, const std::vector<Joining>& joinings,
                            const std::string& lead) {
  const auto lacking = [](const Joining& joining) { return joining.missing.size(); };
  const Joining& fullest = *std::ranges::min_element(joinings, {}, lacking);
  const Ranks missing(fullest.missing.begin(), fullest.missing.end());
  // Only in a communicator of the whole job are its ranks the job's.
  const bool known = fullest.size == scene.world_size() &&
                     std::ranges::count(joinings, missing.size(), lacking) == 1;
  std::string text = absl::StrCat(lead, "communicator '", fullest.name, "' lacks ", List(missing));
  const bool seen = std::ranges::any_of(missing, [&](int rank) { return scene.Find(rank); });
  if (joinings.size() > 1) {
    const Joining& other = &fullest == joinings.data() ? joinings[1] : joinings[0];
    absl::StrAppend(&text, ", while others wait in '", other.name, "'");
  } else if (known) {
    absl::StrAppend(&text, ", which",
                    seen ? " started, but did not reach this coordinator" : kNeverCame);
  }
  return scene.Verdict(kUnmet, known ? missing : Ranks(), std::move(text));
}

}  // namespace

v1::Verdict ExplainFailedJoin(const Scene& scene, const Participant& cause) {
  if (Finding other = FindOtherAttempt(scene)) return *std::move(other);
  const std::string& message = cause.group->failure().message();
  // A rank may be unseen only for want of a sidecar, so the coordinator must have missed it too.
  const Ranks unseen = scene.Unseen();
  const bool agreed = !unseen.empty() && cause.group->size() == scene.world_size() &&
                      absl::StrContains(message + ";", "missing " + List(unseen) + ";");
  return scene.Verdict(kUnmet, agreed ? unseen : Ranks(),
                       absl::StrCat("the ranks did not meet: ", message,
                                    agreed ? absl::StrCat("; ", List(unseen), kNeverCame) : ""));
}

Finding FindUnmet(const Scene& scene) {
  bool running = false;
  bool plugin = false;
  bool other_net = false;
  std::set<std::string_view> nodes;
  for (const auto& [rank, process] : scene.processes()) {
    if (HasMet(*process) || (Running(*process) && !Current(*process))) return std::nullopt;
    running |= Running(*process);
    plugin |= UsesPlugin(*process);
    other_net |= UsesPlugin(*process) && process->nccl_abi().empty();
    nodes.insert(process->node());
  }
  const Ranks unseen = scene.Unseen();
  if (scene.world_size() < 2) return std::nullopt;
  if (running && Age(scene) < kStartFactor * scene.patience())
    return scene.Verdict(kUnknown, {}, "the job is starting, and its ranks have yet to meet");
  // NCCL may work unseen there, with another profiler.
  if (other_net || (plugin && nodes.size() == 1 && unseen.empty())) return std::nullopt;

  const std::string lead =
      running ? absl::StrCat("the ranks have not met in ", SecondsText(Age(scene)), ": ")
              : "the ranks ended, and had never met: ";
  Finding found = FindOtherAttempt(scene);
  if (!found && !scene.evidence().joinings.empty())
    found = ExplainJoinings(scene, scene.evidence().joinings, lead);
  if (!found && !unseen.empty()) {
    found = scene.Verdict(kUnmet, {},
                          absl::StrCat(lead, "no sidecar reports on ", List(unseen),
                                       ", which may never have started"));
  }
  if (!found && plugin) {
    found =
        scene.Verdict(kUnknown, {},
                      "every rank has loaded the plugin, but NCCL has sent nothing: it is still "
                      "starting, or idle without Weft's profiler");
  }
  if (!found) {
    found = scene.Verdict(
        kUnmet, {},
        lead + "all started, but none waits at this coordinator; check WEFT_COORDINATOR");
  }
  found->set_ended(!running);
  return found;
}

}  // namespace weft::diagnosis
