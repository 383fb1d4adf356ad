#include "control/diagnosis/diagnose.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "control/diagnosis/scene.h"

namespace weft::diagnosis {
namespace {

Finding FindUnseen(const Scene& scene) {
  if (scene.processes().empty())
    return scene.Verdict(kUnknown, {}, "no process has given its rank");
  const Ranks unseen = scene.Unseen();
  if (unseen.empty()) return std::nullopt;
  return scene.Verdict(
      kUnknown, unseen,
      absl::StrCat("no sidecar reports on ", scene.Who(unseen), ": ",
                   Plural(unseen, "it has not started or has", "they have not started or have"),
                   " not loaded Weft, or a sidecar is down or out of reach"));
}

// A job can be slow for several reasons at once, and mending one would leave it slow.
Finding FindSlow(const Scene& scene) {
  Finding first;
  Ranks ranks;
  for (const auto rule : {FindSlowLink, FindStraggler, FindSlowReducer}) {
    Finding found = rule(scene);
    if (!found) continue;
    ranks.insert(found->ranks().begin(), found->ranks().end());
    if (!first) {
      first = std::move(found);
      continue;
    }
    v1::Verdict both =
        scene.Verdict(kSlow, ranks, absl::StrCat(first->summary(), "; also, ", found->summary()));
    both.set_cause(first->cause());
    *both.mutable_reducers() = found->reducers();
    first = std::move(both);
  }
  return first;
}

v1::Verdict Healthy(const Scene& scene) {
  const auto running = std::ranges::count_if(
      scene.processes(), [](const auto& entry) { return Running(*entry.second); });
  v1::Verdict verdict = scene.Verdict(
      kHealthy, {},
      running == 0 ? "every rank has finished"
                   : absl::StrCat(running, " of ", scene.world_size(),
                                  " ranks are running, and none holds up the others"));
  verdict.set_ended(running == 0);
  return verdict;
}

bool Blames(const v1::Verdict& verdict, int rank) {
  return std::ranges::binary_search(verdict.ranks(), rank);
}

// Whether the ranks at fault have died, and nobody else has been brought down.
bool OnlyTheBlamedDied(const Evidence& evidence, const v1::Verdict& standing,
                       const v1::Verdict& now) {
  return now.verdict() == kDead &&
         std::ranges::all_of(evidence.processes, [&](const auto* process) {
           const bool failed = std::ranges::any_of(process->groups(), &v1::Group::has_failure);
           const bool died = !Running(*process) && !failed;
           return Blames(now, process->rank()) ? died && Blames(standing, process->rank()) : !died;
         });
}

bool Reported(const Evidence& evidence, uint64_t id) {
  return std::ranges::any_of(evidence.processes, [&](const v1::Process* process) {
    return std::ranges::count(process->groups(), id, &v1::Group::id) > 0;
  });
}

}  // namespace

v1::Verdict Diagnose(const Evidence& evidence) {
  const Scene scene(evidence);
  for (const auto rule : {FindMismatch, FindEnd, FindSilence, FindUnmet, FindSilentReducer,
                          FindWait, FindUnseen, FindSlow}) {
    if (Finding found = rule(scene)) return *std::move(found);
  }
  return Healthy(scene);
}

v1::Verdict Diagnose(const Evidence& evidence, std::optional<v1::Verdict>& standing) {
  Evidence remembered = evidence;
  if (standing && standing->verdict() == kLinkDown)
    remembered.cut_off.assign(standing->ranks().begin(), standing->ranks().end());
  v1::Verdict now = Diagnose(remembered);
  if (standing && standing->has_group() && Reported(evidence, standing->group())) {
    // The records of a mismatch scroll away, and later ones say less.
    const bool sharper = now.has_group() && now.ranks_size() > 0 &&
                         (standing->ranks().empty() || now.ranks_size() < standing->ranks_size());
    if (sharper) standing = now;
    standing->set_ended(standing->ended() || now.ended());
    return *standing;
  }
  const bool unheard =
      now.verdict() == kUnknown &&
      std::ranges::none_of(evidence.processes, [](auto* p) { return Current(*p); });
  if (standing && now.verdict() != kHealthy && !now.has_group() && (now.ended() || unheard)) {
    // The memory stays: the others may have been killed with them, and be reported a moment later.
    if (OnlyTheBlamedDied(evidence, *standing, now)) return now;
    v1::Verdict cause = *standing;
    cause.set_ended(now.ended());
    cause.set_summary(absl::StrCat(cause.summary(), "; since then, ", now.summary()));
    return cause;
  }
  if (IsFault(now) && (!now.ended() || now.has_group())) {
    standing = now;
  } else if (now.verdict() != kUnknown) {
    standing.reset();
  }
  return now;
}

}  // namespace weft::diagnosis
