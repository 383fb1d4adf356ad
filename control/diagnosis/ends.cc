// Processes that have ended and communicators that have failed. One cause brings many of both, so
// this follows each error to the rank that it names until it reaches one that blames nobody else.
#include <algorithm>
#include <cmath>
#include <utility>

#include "absl/strings/str_cat.h"
#include "collnet/agent/conventions.h"
#include "control/diagnosis/scene.h"

namespace weft::diagnosis {
namespace {

// Ages from different pods are only as good as the time that their reports took to arrive.
constexpr double kTogether = 0.05;
constexpr double kSlack = 1;

double FailedAgo(const Participant& participant) {
  return participant.group->failure().ago() + participant.process->report_age();
}

int Culprit(const Scene& scene, const Participant& participant) {
  return scene.RankOf(participant, participant.group->failure().culprit());
}

// Few programs close their communicators, so at a job's end each loses the first rank to exit. But
// if a launcher then kills them, that exit was a failure.
bool LostNothing(const Scene& scene, const Participant& participant) {
  const v1::Group& group = *participant.group;
  const v1::Process* peer = scene.Find(Culprit(scene, participant));
  return group.failure().kind() == "peer_lost" &&
         participant.process->state() != v1::Process::KILLED && peer != nullptr &&
         peer->state() == v1::Process::EXITED && group.entered() > 0 &&
         group.current() == group.entered() && participant.FindCall(group.current()) == nullptr;
}

std::optional<Participant> FirstFailure(const Scene& scene, const v1::Process& process) {
  std::optional<Participant> first;
  for (const v1::Group& group : process.groups()) {
    const Participant participant{&process, &group};
    // That is how a sidecar records the death of a process whose collectives it ran.
    if (group.failure().kind() == "peer_lost" && group.failure().culprit() == group.rank())
      continue;
    if (!group.has_failure() || LostNothing(scene, participant)) continue;
    if (!first || FailedAgo(participant) > FailedAgo(*first)) first = participant;
  }
  return first;
}

// A peer on NCCL's net passed its own error on, and the cause is in another rank's report.
bool SecondHand(const Participant& participant) {
  const v1::Group::Failure& failure = participant.group->failure();
  return failure.kind() == "aborted" && failure.culprit() < 0;
}

std::optional<Participant> FirstCause(const Scene& scene) {
  const auto weight = [](const Participant& one) {
    return std::pair(!SecondHand(one), FailedAgo(one));
  };
  std::optional<Participant> cause;
  for (const auto& [rank, process] : scene.processes()) {
    const std::optional<Participant> own = FirstFailure(scene, *process);
    if (own && (!cause || weight(*own) > weight(*cause))) cause = own;
  }
  for (Ranks visited; cause && cause->group->failure().kind() != "peer_timeout";) {
    visited.insert(cause->rank());
    const v1::Process* named = scene.Find(Culprit(scene, *cause));
    const std::optional<Participant> next =
        named == nullptr ? std::nullopt : FirstFailure(scene, *named);
    if (!next || visited.contains(next->rank())) break;
    cause = next;
  }
  return cause;
}

// Ranks that ended with no error to excuse them: by force, or while they were still needed.
Ranks Deserters(const Scene& scene, int named) {
  Ranks needed = {named};
  for (const auto& [key, communicator] : scene.communicators()) {
    uint64_t most = 0;
    for (const auto& [member, participant] : communicator) {
      most = std::max(most, participant.group->entered());
      const v1::Call* call = participant.FindCall(participant.group->current());
      if (call != nullptr && call->has_peer() && participant.group->stalled() >= scene.patience()) {
        needed.insert(scene.RankOf(participant, call->peer()));
      }
    }
    if (key.second != v1::Group::HOST && key.second != v1::Group::DEVICE) continue;
    for (const auto& [member, participant] : communicator) {
      if (participant.group->entered() < most) needed.insert(participant.rank());
    }
  }
  Ranks deserters;
  for (const auto& [rank, process] : scene.processes()) {
    if (Running(*process) || FirstFailure(scene, *process)) continue;
    if (process->state() == v1::Process::KILLED || needed.contains(rank)) deserters.insert(rank);
  }
  return deserters;
}

v1::Verdict Died(const Scene& scene, const Ranks& deserters, const v1::Process& first) {
  Ranks dead;
  for (const int rank : deserters) {
    if (std::abs(EndedAgo(*scene.Find(rank)) - EndedAgo(first)) <= kTogether) dead.insert(rank);
  }
  dead.insert(first.rank());
  std::string text = absl::StrCat(
      scene.Who(dead), first.state() == v1::Process::KILLED
                           ? Plural(dead, " was killed or crashed", " were killed or crashed")
                           : " exited while other ranks went on");
  for (const v1::Group& group : first.groups()) {
    if (dead.size() > 1 || group.role() == v1::Group::PROXY) break;
    if (group.current() == group.entered()) continue;
    absl::StrAppend(&text, " in ", scene.CallName({&first, &group}, group.current()));
    break;
  }
  return scene.Verdict(kDead, dead, std::move(text));
}

// A peer stopped answering or its connection was lost, and it is not known to have ended first.
v1::Verdict Lost(const Scene& scene, const Participant& cause, int culprit) {
  const v1::Group::Failure& failure = cause.group->failure();
  const bool silent = failure.kind() == "peer_timeout";
  const auto verdict = [&](const char* kind, const Ranks& ranks, std::string_view what) {
    return scene.Verdict(kind, ranks,
                         absl::StrCat(scene.Who(ranks), what, ": ", failure.message()));
  };
  if (culprit < 0) return verdict(kUnknown, {cause.rank()}, " lost a peer that no sidecar names");
  const v1::Process* process = scene.Find(culprit);
  if (process == nullptr || (Running(*process) && !Current(*process))) {
    return silent ? verdict(process == nullptr ? kUnknown : kLinkDown, {culprit},
                            " went silent, and its sidecar does not report")
                  : verdict(kDead, {culprit}, " is gone, and its sidecar does not report");
  }
  if (silent && process->has_frozen_ago() &&
      process->frozen_ago() + process->report_age() <= FailedAgo(cause) + kSlack) {
    return verdict(kFrozen, {culprit}, " was frozen until the others gave up");
  }
  const Participant* participant =
      scene.FindParticipant(cause.group->id(), cause.group->role(), failure.culprit());
  if (participant != nullptr && participant->group->closed() &&
      !participant->group->has_failure()) {
    return verdict(kLate, {culprit}, " closed a communicator that the others still use");
  }
  if (silent && participant != nullptr && participant->group->beat_age() >= kSlack &&
      !participant->group->closed()) {
    return verdict(kStuck, {culprit}, " is alive but its progress thread does not run");
  }
  if (Running(*process) && FailedAgo(cause) < process->report_age() + kSlack / 2) {
    return verdict(kUnknown, {culprit}, " was lost a moment ago, and has yet to be reported on");
  }
  Ranks ends = BlameLinks(scene, kSlack, /*failed=*/true);
  if (ends.empty()) ends = {cause.rank(), culprit};
  return verdict(kLinkDown, ends, " lost a link while alive");
}

v1::Verdict Explain(const Scene& scene, const Participant& cause) {
  const v1::Group::Failure& failure = cause.group->failure();
  if (cause.group->id() == agent::kUnmetGroup) return ExplainFailedJoin(scene, cause);
  const int culprit = Culprit(scene, cause);
  if (failure.kind() == "peer_lost" || failure.kind() == "peer_timeout") {
    return Lost(scene, cause, culprit);
  }
  if (SecondHand(cause))
    return scene.Verdict(kUnknown, {},
                         absl::StrCat("a peer passed on an error: ", failure.message()));
  const Ranks ranks = {culprit < 0 ? cause.rank() : culprit};
  return scene.Verdict(kDead, ranks,
                       absl::StrCat(scene.Who(ranks), " failed first: ", failure.message()));
}

// An end that is no rank's doing, unless something else had gone wrong `before` seconds ago. It
// reaches ranks one by one, so some see only a peer go.
Finding FindBlameless(const Scene& scene, double before) {
  for (const auto& [rank, process] : scene.processes()) {
    for (const v1::Group& group : process->groups()) {
      if (!group.has_failure() || FailedAgo({process, &group}) + kSlack < before) continue;
      const std::string& message = group.failure().message();
      if (group.failure().kind() == "reducer_lost")
        return scene.Verdict(kNoReducer, {}, absl::StrCat("the job has no reducer: ", message));
      if (const size_t at = message.find(agent::kOperatorAbort); at != std::string::npos) {
        return scene.Verdict(
            kAborted, {}, absl::StrCat("an operator aborted the job, with ", message.substr(at)));
      }
    }
  }
  return std::nullopt;
}

// Of the ranks that a scheduler stops, one goes first, and the others lose it. A signal that came
// after the first trouble, `before` seconds ago, is only the clean-up.
Finding FindStopped(const Scene& scene, const v1::Process* first, double before) {
  if (first == nullptr || !first->has_told_to_stop_ago() ||
      first->told_to_stop_ago() + first->report_age() + kSlack < before ||
      first->told_to_stop_ago() > first->ended_ago() + agent::kStopGraceSeconds)
    return std::nullopt;
  return scene.Verdict(
      kAborted, {},
      "a signal to `weftctl exec` stopped the job, as on a cancel or at a time limit");
}

Finding Find(const Scene& scene) {
  const std::optional<Participant> cause = FirstCause(scene);
  const bool lost = cause && cause->group->failure().kind() == "peer_lost" &&
                    cause->group->id() != agent::kUnmetGroup;
  const int named = lost ? Culprit(scene, *cause) : -1;
  const Ranks deserters = Deserters(scene, named);
  double earliest = cause ? FailedAgo(*cause) : 0;
  for (const int rank : deserters) earliest = std::max(earliest, EndedAgo(*scene.Find(rank)));
  if (Finding blameless = FindBlameless(scene, earliest)) return blameless;
  if (deserters.empty()) {
    if (!cause) return std::nullopt;
    const Finding stopped = FindStopped(scene, scene.Find(Culprit(scene, *cause)), earliest);
    return stopped ? stopped : Explain(scene, *cause);
  }

  const v1::Process* first = scene.Find(
      std::ranges::max(deserters, {}, [&](int rank) { return EndedAgo(*scene.Find(rank)); }));
  // Where the ages are close, what a peer saw is the better evidence.
  if (deserters.contains(named) && EndedAgo(*first) < EndedAgo(*scene.Find(named)) + kSlack) {
    first = scene.Find(named);
  }
  // A process closes its links a little before its sidecar sees it end.
  if (cause && FailedAgo(*cause) > EndedAgo(*first) + (lost ? 5 * kSlack : kTogether)) {
    return Explain(scene, *cause);
  }
  if (Finding stopped = FindStopped(scene, first, earliest)) return stopped;
  return Died(scene, deserters, *first);
}

}  // namespace

Finding FindEnd(const Scene& scene) {
  Finding found = Find(scene);
  if (found) found->set_ended(true);
  return found;
}

}  // namespace weft::diagnosis
