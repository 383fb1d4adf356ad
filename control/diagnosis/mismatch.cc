// Ranks that made different calls at the same place in a communicator's order. This reads records
// rather than errors, since NCCL reports none, and may even complete such a call.
#include <algorithm>

#include "absl/strings/str_cat.h"
#include "control/diagnosis/scene.h"

namespace weft::diagnosis {
namespace {

template <typename Choice>
using Camps = std::map<Choice, Ranks>;

// Everyone outside the one largest camp; everyone, if two are as large.
template <typename Choice>
Ranks Minority(const Camps<Choice>& camps) {
  size_t largest = 0;
  for (const auto& [choice, ranks] : camps) largest = std::max(largest, ranks.size());
  const auto is_largest = [&](const auto& camp) { return camp.second.size() == largest; };
  const bool tie = std::ranges::count_if(camps, is_largest) > 1;
  Ranks odd;
  for (const auto& camp : camps) {
    if (tie || !is_largest(camp)) odd.insert(camp.second.begin(), camp.second.end());
  }
  return odd;
}

bool Mismatched(const v1::Group& group) { return group.failure().kind() == "mismatch"; }

Finding CompareCalls(const Scene& scene, const Communicator& communicator) {
  std::map<uint64_t, Camps<std::string_view>> calls;
  for (const auto& [member, participant] : communicator) {
    for (const v1::Call& call : participant.group->calls()) {
      // After any other error, ranks may each handle it in their own way.
      if (call.sequence() >= participant.group->entered() && !Mismatched(*participant.group))
        continue;
      calls[call.sequence()][call.call()].insert(participant.rank());
    }
  }
  for (const auto& [sequence, camps] : calls) {
    if (camps.size() < 2) continue;
    std::vector<std::pair<std::string_view, Ranks>> order(camps.begin(), camps.end());
    std::ranges::stable_sort(order, {}, [](const auto& camp) { return camp.second.size(); });
    const auto witness = std::ranges::find_if(communicator, [&](const auto& entry) {
      return order.back().second.contains(entry.second.rank());
    });
    return scene.Verdict(
        kMismatch, Minority(camps),
        absl::StrCat(scene.Who(order.front().second), " called ", order.front().first, " where ",
                     List(order.back().second), " called ", order.back().first, ", at ",
                     scene.CallName(witness->second, sequence)));
  }
  return std::nullopt;
}

Finding CompareDigests(const Scene& scene, const Communicator& communicator) {
  std::map<uint64_t, Camps<uint32_t>> digests;
  for (const auto& [member, participant] : communicator) {
    for (const v1::Group::Digest& digest : participant.group->digests()) {
      digests[digest.calls()][digest.hash()].insert(participant.rank());
    }
  }
  for (const auto& [calls, camps] : digests) {
    if (camps.size() < 2) continue;
    const Ranks odd = Minority(camps);
    return scene.Verdict(
        kMismatch, odd,
        absl::StrCat(scene.Who(odd), " made a call that differs from the others', no later than ",
                     scene.CallName(communicator.begin()->second, calls - 1),
                     "; `weftctl dump` lists the recent ones"));
  }
  return std::nullopt;
}

}  // namespace

Finding FindMismatch(const Scene& scene) {
  for (const auto& [key, communicator] : scene.communicators()) {
    if (key.second == v1::Group::POINT_TO_POINT) continue;
    Finding found;
    if (key.second != v1::Group::PROXY) {
      found = CompareCalls(scene, communicator);
      if (!found) found = CompareDigests(scene, communicator);
    }
    for (const auto& [member, participant] : communicator) {
      if (!Mismatched(*participant.group)) continue;
      if (!found) found = scene.Verdict(kMismatch, {}, participant.group->failure().message());
      found->set_ended(true);
    }
    if (!found) continue;
    found->set_group(key.first);
    return found;
  }
  return std::nullopt;
}

}  // namespace weft::diagnosis
