// Ranks that do not answer. Peers cannot tell a frozen rank from a broken link, but the rank's own
// page can: its heartbeat goes on when only the network has failed.
#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "control/diagnosis/scene.h"

namespace weft::diagnosis {
namespace {

constexpr double kSilence = 2;
// Several heartbeats. By the time that peers complain, a frozen rank's report shows this much.
constexpr double kMissedBeats = 0.8;

// Calls `visit(participant, peer's rank in the job, peer)` for each unanswered link.
void ForEachSilence(const Scene& scene, double seconds, bool failed, const auto& visit) {
  for (const auto& [key, communicator] : scene.communicators()) {
    for (const auto& [member, participant] : communicator) {
      if (!participant.live() && !(failed && participant.group->has_failure())) continue;
      for (const v1::Group::Peer& peer : participant.group->silent()) {
        if (peer.seconds() >= seconds)
          visit(participant, scene.RankOf(participant, peer.rank()), peer);
      }
    }
  }
}

Finding FindFrozen(const Scene& scene) {
  Ranks frozen;
  double longest = 0;
  int waiting = 0;
  double waited = 0;
  for (const auto& [rank, process] : scene.processes()) {
    if (!Current(*process)) continue;
    if (process->beat_age() >= kMissedBeats) {
      frozen.insert(rank);
      longest = std::max(longest, process->beat_age());
      continue;
    }
    double own = 0;
    for (const v1::Group& group : process->groups()) own = std::max(own, group.waiting());
    waiting += own >= kMissedBeats ? 1 : 0;
    waited = std::max(waited, own);
  }
  if (frozen.empty()) return std::nullopt;
  bool missed = longest >= kSilence || waited >= scene.patience();
  ForEachSilence(scene, kSilence, false, [&](const Participant&, int rank, const v1::Group::Peer&) {
    missed |= frozen.contains(rank);
  });
  if (!missed) return std::nullopt;
  std::string text = absl::StrCat(scene.Who(frozen), Plural(frozen, " is", " are"),
                                  " frozen: no thread has run for ", SecondsText(longest));
  if (waiting > 0)
    absl::StrAppend(&text, "; ", waiting, waiting == 1 ? " rank waits" : " ranks wait");
  return scene.Verdict(kFrozen, frozen, std::move(text));
}

}  // namespace

Ranks BlameLinks(const Scene& scene, double silence, bool failed) {
  std::map<int, Ranks> links;
  ForEachSilence(scene, silence, failed,
                 [&](const Participant& participant, int rank, const v1::Group::Peer&) {
                   links[participant.rank()].insert(rank);
                   if (rank >= 0) links[rank].insert(participant.rank());
                 });
  size_t most = 0;
  for (const auto& [rank, peers] : links) most = std::max(most, peers.size());
  Ranks blamed;
  for (const auto& [rank, peers] : links) {
    if (2 * peers.size() > most) blamed.insert(rank);
  }
  // A mended link's connections come back one by one, and the last has two ends.
  const Ranks known(scene.evidence().cut_off.begin(), scene.evidence().cut_off.end());
  const bool explained = std::ranges::all_of(links, [&](const auto& link) {
    return known.contains(link.first) || std::ranges::includes(known, link.second);
  });
  if (explained && std::ranges::any_of(blamed, [&](int rank) { return known.contains(rank); }))
    std::erase_if(blamed, [&](int rank) { return !known.contains(rank); });
  return blamed;
}

Finding FindSilence(const Scene& scene) {
  if (Finding frozen = FindFrozen(scene)) return frozen;
  Ranks stuck;
  Ranks vanished;
  Ranks unseen;
  Ranks ends;
  double longest = 0;
  ForEachSilence(
      scene, kSilence, false, [&](const Participant& participant, int rank, const auto& peer) {
        const v1::Process* process = scene.Find(rank);
        const Participant* other =
            scene.FindParticipant(participant.group->id(), participant.group->role(), peer.rank());
        if (process == nullptr) {
          if (rank >= 0) unseen.insert(rank);
        } else if (!Running(*process) ||
                   (process->has_frozen_ago() && process->frozen_ago() < kStale)) {
          return;  // The complaint is older than what the rank has done since.
        } else if (process->report_age() > kSilence / 2) {
          if (Current(*process)) return;  // The next reports will tell.
          (std::abs(process->report_age() - peer.seconds()) < kStale ? vanished : unseen)
              .insert(rank);
        } else if (other != nullptr && other->group->beat_age() >= kMissedBeats) {
          stuck.insert(rank);
        } else {
          ends.insert({participant.rank(), rank});
        }
        longest = std::max(longest, peer.seconds());
      });
  const auto verdict = [&](const char* kind, const Ranks& ranks, std::string_view rest) {
    return scene.Verdict(kind, ranks,
                         absl::StrCat(scene.Who(ranks), Plural(ranks, " has", " have"),
                                      " not answered for ", SecondsText(longest), rest));
  };
  if (!stuck.empty())
    return verdict(kStuck, stuck, ": the process runs, but not its progress thread");
  if (!vanished.empty()) {
    return verdict(kLinkDown, vanished, ", nor has the sidecar: the link or the node is down");
  }
  if (!unseen.empty()) return verdict(kUnknown, unseen, ", and no sidecar reports why");
  if (ends.empty()) return std::nullopt;
  // Links that broke together cross the threshold a heartbeat apart.
  const Ranks blamed = BlameLinks(scene, kSilence / 2, /*failed=*/false);
  std::erase_if(ends, [&](int rank) { return blamed.contains(rank); });
  return scene.Verdict(
      kLinkDown, blamed,
      absl::StrCat(scene.Who(blamed), Plural(blamed, " is", " are"), " alive but ",
                   Plural(blamed, "has", "have"), " been cut off from ",
                   ends.empty() ? "each other" : List(ends), " for ", SecondsText(longest)));
}

}  // namespace weft::diagnosis
