#include "control/sidecar/neighbours.h"

#include <string_view>
#include <tuple>

#include "absl/strings/str_cat.h"

namespace weft::control {
namespace {

// A rank that leaves at the job's end may have done all that the others need of it.
constexpr double kStalledSeconds = 1;

using Key = std::tuple<std::string_view, std::string_view, uint64_t>;

Key KeyOf(const v1::Process& process, const v1::Group& group) {
  return {process.job(), process.attempt(), group.id()};
}

bool Lost(const v1::Process& process, const v1::Group& group) {
  return group.has_failure() || process.state() != v1::Process::RUNNING;
}

}  // namespace

std::multimap<uint64_t, agent::NeighbourLost> FindLostNeighbours(
    std::span<const v1::Process> processes) {
  struct Member {
    const v1::Process* process;
    const v1::Group* group;
  };
  std::map<Key, Member> hindmost;  // Of the lost.
  for (const v1::Process& process : processes) {
    for (const v1::Group& group : process.groups()) {
      if (group.role() != v1::Group::DEVICE || !Lost(process, group)) continue;
      Member& known = hindmost[KeyOf(process, group)];
      if (known.group == nullptr || group.current() < known.group->current())
        known = {&process, &group};
    }
  }
  std::multimap<uint64_t, agent::NeighbourLost> news;
  for (const v1::Process& process : processes) {
    for (const v1::Group& group : process.groups()) {
      const auto found = hindmost.find(KeyOf(process, group));
      if (group.role() != v1::Group::DEVICE || Lost(process, group) || found == hindmost.end())
        continue;
      const auto& [neighbour, its] = found->second;
      // NCCL can report a kernel as finished early. It is not, if a dead rank never entered it.
      const bool deserted =
          neighbour->state() == v1::Process::KILLED && its->entered() < group.entered();
      if (!deserted && (group.stalled() < kStalledSeconds || its->current() > group.current()))
        continue;
      const double lost_ago = its->has_failure() ? its->failure().ago() : neighbour->ended_ago();
      if (lost_ago < kStalledSeconds) continue;
      const std::string fate = its->has_failure() ? "has failed: " + its->failure().message()
                                                  : "has ended before it finished a collective";
      news.insert({process.incarnation(),
                   {group.id(), its->rank(),
                    absl::StrCat("rank ", neighbour->rank(), ", on this node, ", fate)}});
    }
  }
  return news;
}

}  // namespace weft::control
