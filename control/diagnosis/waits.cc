// Who waits for whom. A *stall* is a call that some ranks, its waiters, have been in for too long.
// Its blockers are the members that have not got that far. A blocker that is itself a waiter
// elsewhere is a victim, so the search goes on from there, and ends at a blocker that waits for
// nobody, at a stall that has no blocker, or in a cycle.
#include <algorithm>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "control/diagnosis/scene.h"

namespace weft::diagnosis {
namespace {

// A call that no GPU has started is queued behind computation. That may take this many times the
// patience.
constexpr double kComputeFactor = 15;
// On a busy host, a call that all have started may pause for this many times the patience.
constexpr double kStuckFactor = 3;

struct Stall {
  std::string call;
  double waiting = 0;
  double stalled = 0;
  Ranks waiters;
  Ranks absent;     // Blockers that have not entered the call.
  Ranks unstarted;  // Blockers whose GPU has not reached it.
  bool partly_seen = false;

  Ranks Blockers() const {
    Ranks blockers = absent;
    blockers.insert(unstarted.begin(), unstarted.end());
    return blockers;
  }
};

bool Waits(const Participant& participant) {
  return participant.live() && participant.group->current() < participant.group->entered();
}

bool Started(const Participant& participant, uint64_t sequence) {
  if (participant.group->role() == v1::Group::HOST) return true;
  const v1::Call* call = participant.FindCall(sequence);
  return call != nullptr && call->has_started_ago();
}

// Whether `other` was reported late enough to count against a wait that `waiter` reported.
bool Comparable(const Participant& waiter, double seconds, const v1::Process& other) {
  return Current(other) && other.report_age() < waiter.process->report_age() + seconds / 2;
}

// Whether data moves for another communicator's call, behind which the GPU may have queued this
// one's.
bool AdvancesElsewhere(const Scene& scene, const Participant& participant) {
  return std::ranges::any_of(participant.process->groups(), [&](const v1::Group& group) {
    return &group != participant.group && group.role() == v1::Group::DEVICE &&
           group.current() < group.entered() && group.stalled() < scene.patience() &&
           group.waiting() >= scene.patience();
  });
}

struct Wait {
  const Participant* participant = nullptr;
  uint64_t sequence = 0;
  double seconds = 0;
};

// The earliest call that a member has been in for too long.
Wait FirstWait(const Scene& scene, const Communicator& communicator) {
  uint64_t entered_by_all = UINT64_MAX;
  for (const auto& [member, participant] : communicator) {
    if (Current(*participant.process))
      entered_by_all = std::min(entered_by_all, participant.group->entered());
  }
  Wait first;
  for (const auto& [member, participant] : communicator) {
    const v1::Group& group = *participant.group;
    Wait wait{&participant, group.current(), Waits(participant) ? group.waiting() : 0};
    // NCCL can report a kernel as finished early. It is not, while a member has yet to enter.
    if (group.role() == v1::Group::DEVICE && participant.live() &&
        group.current() > entered_by_all && !AdvancesElsewhere(scene, participant)) {
      const auto call = std::ranges::find_if(
          group.calls(), [&](const v1::Call& c) { return c.sequence() >= entered_by_all; });
      if (call != group.calls().end()) wait = {&participant, entered_by_all, call->entered_ago()};
    }
    if (wait.seconds >= scene.patience() &&
        (first.participant == nullptr ||
         std::pair(wait.sequence, -wait.seconds) < std::pair(first.sequence, -first.seconds))) {
      first = wait;
    }
  }
  return first;
}

std::optional<Stall> CollectiveStall(const Scene& scene, const Communicator& communicator) {
  const auto [first, sequence, seconds] = FirstWait(scene, communicator);
  if (first == nullptr) return std::nullopt;
  Stall stall{.call = scene.CallName(*first, sequence),
              .waiting = seconds,
              .stalled = first->group->stalled(),
              .partly_seen = std::ssize(communicator) < first->group->size()};
  bool under_way = false;
  for (const auto& [member, participant] : communicator) {
    // Reports differ in age, so a waiter's may be from before a thaw that another's shows.
    const v1::Process& process = *participant.process;
    if (process.has_frozen_ago()) stall.stalled = std::min(stall.stalled, process.frozen_ago());
    if (participant.group->current() > sequence) {
      under_way = true;
      const v1::Call* call = participant.FindCall(sequence);
      if (call != nullptr && call->has_finished_ago())
        stall.stalled = std::min(stall.stalled, call->finished_ago() + process.report_age());
      if (first->group->current() > sequence) stall.waiters.insert(participant.rank());
    } else if (!Comparable(*first, seconds, *participant.process)) {
      stall.partly_seen = true;
    } else if (participant.group->entered() <= sequence) {
      stall.absent.insert(participant.rank());
    } else if (!Started(participant, sequence)) {
      stall.unstarted.insert(participant.rank());
    } else {
      under_way = true;
      stall.waiters.insert(participant.rank());
      stall.stalled = std::min(stall.stalled, participant.group->stalled());
    }
  }
  if (!under_way) {
    if (stall.absent.empty() && stall.waiting < kComputeFactor * scene.patience())
      return std::nullopt;
    if (!stall.absent.empty()) std::swap(stall.waiters, stall.unstarted);
  }
  if (stall.Blockers().empty() && stall.stalled < scene.patience()) return std::nullopt;
  return stall;
}

std::optional<Stall> PairStall(const Scene& scene, const Participant& participant) {
  const v1::Group& group = *participant.group;
  const v1::Call* call = participant.FindCall(group.current());
  if (!Waits(participant) || group.stalled() < scene.patience() || call == nullptr ||
      !call->has_started_ago()) {
    return std::nullopt;
  }
  Stall stall{.call = absl::StrCat("its side of rank ", participant.rank(), "'s ",
                                   scene.CallName(participant, group.current())),
              .waiting = group.waiting(),
              .stalled = group.stalled(),
              .waiters = {participant.rank()}};
  const v1::Process* peer = scene.Find(scene.RankOf(participant, call->peer()));
  stall.partly_seen = peer == nullptr || !Comparable(participant, group.waiting(), *peer);
  if (stall.partly_seen) return stall;
  const Participant* other = scene.FindParticipant(group.id(), group.role(), call->peer());
  const v1::Call* answer = other == nullptr ? nullptr : other->FindCall(other->group->current());
  if (answer == nullptr || answer->peer() != group.rank() ||
      answer->call().starts_with("send") == call->call().starts_with("send")) {
    stall.absent.insert(peer->rank());
  } else if (!answer->has_started_ago()) {
    stall.unstarted.insert(peer->rank());
  } else {
    stall.call = scene.CallName(participant, group.current());
    stall.waiters.insert(peer->rank());
  }
  return stall;
}

std::optional<Stall> JoinStall(const Scene& scene, const Joining& joining) {
  // Only in a communicator of the whole job is it known who the missing members are.
  if (joining.seconds < scene.patience() || joining.size != scene.world_size()) return std::nullopt;
  Stall stall{.call = absl::StrCat("the creation of communicator '", joining.name, "'"),
              .waiting = joining.seconds};
  const Ranks missing(joining.missing.begin(), joining.missing.end());
  for (const auto& [rank, process] : scene.processes()) {
    if (Current(*process)) (missing.contains(rank) ? stall.absent : stall.waiters).insert(rank);
  }
  if (stall.absent.empty()) return std::nullopt;
  return stall;
}

std::vector<Stall> FindStalls(const Scene& scene) {
  std::vector<Stall> stalls;
  const auto add = [&](std::optional<Stall> stall) {
    if (stall) stalls.push_back(*std::move(stall));
  };
  for (const auto& [key, communicator] : scene.communicators()) {
    if (key.second == v1::Group::POINT_TO_POINT) {
      for (const auto& [member, participant] : communicator) add(PairStall(scene, participant));
    } else if (key.second != v1::Group::PROXY) {
      add(CollectiveStall(scene, communicator));
    }
  }
  for (const Joining& joining : scene.evidence().joinings) add(JoinStall(scene, joining));
  std::ranges::stable_sort(stalls, std::greater(), &Stall::waiting);
  return stalls;
}

// Waits that began together pass the patience a report apart.
bool AboutToWait(const Scene& scene, const Stall& stall, int blocker) {
  return stall.waiting < 2 * scene.patience() &&
         std::ranges::any_of(
             scene.Find(blocker)->groups(),
             [&](const v1::Group& group) {
               return group.stalled() >= scene.patience() / 4 && group.stalled() < scene.patience();
             });
}

v1::Verdict Deadlock(const Scene& scene, std::vector<const Stall*> cycle) {
  std::ranges::stable_sort(cycle, {}, [](const Stall* stall) { return stall->Blockers().size(); });
  // If fewer ranks are missing from one call than from any other, they broke the order.
  Ranks blamed = cycle[0]->Blockers();
  const bool tie = cycle.size() > 1 && cycle[1]->Blockers().size() == blamed.size();
  std::vector<std::string> parts;
  for (const Stall* stall : cycle) {
    const Ranks blockers = stall->Blockers();
    if (tie) blamed.insert(blockers.begin(), blockers.end());
    if (parts.size() == 4) continue;
    parts.push_back(absl::StrCat(List(stall->waiters), Plural(stall->waiters, " waits", " wait"),
                                 " for ", scene.Who(blockers), " in ", stall->call));
  }
  return scene.Verdict(
      kDeadlock, blamed,
      absl::StrCat("ranks entered calls in opposite orders: ", absl::StrJoin(parts, ", while ")));
}

}  // namespace

Finding FindWait(const Scene& scene) {
  const std::vector<Stall> stalls = FindStalls(scene);
  if (stalls.empty()) return std::nullopt;
  std::map<int, const Stall*> waits_in;
  for (const Stall& stall : stalls) {
    for (const int rank : stall.waiters) {
      // A stall with blockers leads further than one without.
      const Stall*& known = waits_in[rank];
      if (known == nullptr || (known->absent.empty() && known->unstarted.empty())) known = &stall;
    }
  }
  const auto blame = [&](const char* kind, const Ranks& ranks, const std::string& what) {
    const size_t count = waits_in.size();
    if (count == 0) return scene.Verdict(kind, ranks, absl::StrCat(scene.Who(ranks), what));
    return scene.Verdict(
        kind, ranks,
        absl::StrCat(scene.Who(ranks), what, "; ", count, count == 1 ? " rank has" : " ranks have",
                     " waited ", SecondsText(stalls[0].waiting)));
  };
  const auto idle = [&](Ranks ranks) {
    std::erase_if(ranks, [&](int rank) { return waits_in.contains(rank); });
    return ranks;
  };

  for (const Stall& stall : stalls) {
    if (const Ranks ranks = idle(stall.unstarted); !ranks.empty()) {
      return blame(kStuck, ranks,
                   absl::StrCat(" entered ", stall.call, ", but ", Plural(ranks, "its", "their"),
                                " GPU has not started it"));
    }
  }
  for (const Stall& stall : stalls) {
    if (const Ranks ranks = idle(stall.absent); !ranks.empty()) {
      if (std::ranges::any_of(ranks, [&](int rank) { return AboutToWait(scene, stall, rank); }))
        return scene.Verdict(kUnknown, {}, "ranks have begun to wait in different calls");
      return blame(kLate, ranks,
                   absl::StrCat(Plural(ranks, " is alive but has", " are alive but have"),
                                " not entered ", stall.call));
    }
  }
  // Every blocker waits somewhere. A stall with no blocker explains the least, so start elsewhere.
  const auto start =
      std::ranges::find_if(stalls, [](const Stall& s) { return !s.Blockers().empty(); });
  std::vector<const Stall*> path = {start == stalls.end() ? stalls.data() : &*start};
  while (!path.back()->Blockers().empty()) {
    const Stall* next = waits_in.at(*path.back()->Blockers().begin());
    const auto seen = std::ranges::find(path, next);
    if (seen != path.end()) return Deadlock(scene, {seen, path.end()});
    path.push_back(next);
  }
  const Stall& last = *path.back();
  if (!last.partly_seen) {
    // This names every rank, so nothing is lost by making sure.
    if (last.stalled < kStuckFactor * scene.patience()) {
      return scene.Verdict(kUnknown, {},
                           absl::StrCat("all ranks are in ", last.call,
                                        ", and no data has moved for ", SecondsText(last.stalled)));
    }
    return blame(kStuck, last.waiters, absl::StrCat(" entered ", last.call, ", but no data moves"));
  }
  const Ranks unseen = scene.Unseen();
  if (unseen.empty()) {
    return scene.Verdict(
        kUnknown, {},
        absl::StrCat("ranks wait in ", last.call, ", and some members have yet to report it"));
  }
  return blame(kUnknown, unseen,
               absl::StrCat(" may be holding up ", last.call, ", but no sidecar reports on ",
                            Plural(unseen, "it", "them")));
}

}  // namespace weft::diagnosis
