// A straggler arrives last, so it spends the least time inside collectives. Comparing that share of
// each rank's own time needs no common clock, and works for NCCL's algorithms as well as Weft's.
#include <algorithm>
#include <array>
#include <vector>

#include "absl/strings/str_format.h"
#include "control/diagnosis/scene.h"

namespace weft::diagnosis {
namespace {

using Intervals = google::protobuf::RepeatedPtrField<v1::Group::Interval>;

// To be steady, a gap must show in each of the last `count` intervals.
struct Scale {
  const Intervals& (v1::Group::*intervals)() const;
  int count = 0;
  double gap = 0;
};

// A large gap is named within seconds, and a small one once it has lasted.
constexpr std::array<Scale, 2> kSteady = {
    {{&v1::Group::seconds, 3, 0.25}, {&v1::Group::tens, 3, 0.1}}};

// By rank, the least share of an interval by which it kept the median member waiting.
std::map<int, double> Gaps(const Communicator& communicator, const Scale& scale) {
  std::vector<Participant> participants;
  for (const auto& [member, participant] : communicator) {
    if (participant.live() && (participant.group->*scale.intervals)().size() >= scale.count)
      participants.push_back(participant);
  }
  std::map<int, double> gaps;
  for (int i = 0; i < scale.count && participants.size() > 1; ++i) {
    const auto interval = [&](const Participant& participant) -> auto& {
      return (participant.group->*scale.intervals)()[i];
    };
    const auto busy = [&](const Participant& participant) {
      return interval(participant).busy() > 0 ? std::min(interval(participant).busy(), 1.0F) : 0.0F;
    };
    std::ranges::sort(participants, {}, busy);
    const Participant& median = participants[participants.size() / 2];
    // One long wait is not a habit.
    if (scale.count > 1 && interval(median).calls() == 0) return {};
    for (const Participant& participant : participants) {
      const double gap = busy(median) - busy(participant);
      double& least = gaps.try_emplace(participant.rank(), gap).first->second;
      least = std::min(least, gap);
    }
  }
  return gaps;
}

// Leaves out ranks that are behind in one communicator because they wait in another.
std::map<int, double> Stragglers(const Scene& scene, const Scale& scale) {
  std::map<int, double> behind;
  std::map<int, double> excused;
  for (const auto& [key, communicator] : scene.communicators()) {
    if (key.second != v1::Group::HOST && key.second != v1::Group::DEVICE) continue;
    const std::map<int, double> gaps = Gaps(communicator, scale);
    double widest = 0;
    for (const auto& [rank, gap] : gaps) widest = std::max(widest, gap);
    for (const auto& [rank, gap] : gaps) {
      behind[rank] = std::max(behind[rank], gap);
      if (gap < widest / 2) excused[rank] = std::max(excused[rank], widest);
    }
  }
  std::erase_if(behind, [&](const auto& entry) {
    return entry.second <= scale.gap || excused[entry.first] > entry.second / 2;
  });
  return behind;
}

}  // namespace

Finding FindStraggler(const Scene& scene) {
  for (const Scale& scale : kSteady) {
    Ranks slow;
    double widest = 0;
    for (const auto& [rank, gap] : Stragglers(scene, scale)) {
      slow.insert(rank);
      widest = std::max(widest, gap);
    }
    if (slow.empty()) continue;
    v1::Verdict verdict = scene.Verdict(
        kSlow, slow,
        absl::StrFormat("%s %s steadily last: the others wait %.0f%% of the time for %s own work",
                        scene.Who(slow), Plural(slow, "is", "are"), 100 * widest,
                        Plural(slow, "its", "their")));
    verdict.set_cause(kCompute);
    return verdict;
  }
  return std::nullopt;
}

std::map<int, double> BlockedShares(const Evidence& evidence) {
  return Stragglers(Scene(evidence), {&v1::Group::seconds, 1, 0});
}

}  // namespace weft::diagnosis
