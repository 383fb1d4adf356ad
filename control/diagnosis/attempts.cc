#include "control/diagnosis/attempts.h"

#include <algorithm>
#include <limits>
#include <set>

#include "collnet/agent/conventions.h"

namespace weft::diagnosis {
namespace {

struct Attempt {
  std::vector<const v1::Process*> processes;
  std::set<int> ranks;
  std::set<uint64_t> groups;
  // A communicator has had every rank in it, seen or not, so none can start after the last end.
  bool whole = false;
  double ended_ago = std::numeric_limits<double>::infinity();

  bool Meets(const v1::Process& process) const {
    return std::ranges::any_of(process.groups(),
                               [&](const v1::Group& group) { return groups.contains(group.id()); });
  }

  bool Admits(const v1::Process& process) const {
    if (process.attempt() != processes[0]->attempt() || ranks.contains(process.rank()))
      return false;
    return !whole || process.started_ago() + process.report_age() >= ended_ago;
  }

  void Add(const v1::Process& process) {
    processes.push_back(&process);
    const bool running = process.state() == v1::Process::RUNNING;
    ended_ago = std::min(ended_ago, running ? 0 : process.ended_ago() + process.report_age());
    if (process.rank() >= 0) ranks.insert(process.rank());
    for (const v1::Group& group : process.groups()) {
      if (group.id() == agent::kUnmetGroup) continue;
      groups.insert(group.id());
      whole |= group.size() == process.world_size();
    }
  }
};

}  // namespace

std::vector<std::vector<const v1::Process*>> SplitAttempts(
    const std::vector<const v1::Process*>& processes) {
  std::vector<Attempt> attempts;
  for (const v1::Process* process : processes) {
    const auto home = std::find_if(attempts.rbegin(), attempts.rend(), [&](const Attempt& attempt) {
      return attempt.processes[0]->attempt() == process->attempt();
    });
    (home != attempts.rend() && home->Admits(*process) ? *home : attempts.emplace_back())
        .Add(*process);
  }
  std::vector<std::vector<const v1::Process*>> split;
  for (Attempt& attempt : attempts) {
    if (!split.empty()) {
      for (const v1::Process* earlier : split.back()) {
        if (earlier->rank() >= 0 && !attempt.ranks.contains(earlier->rank()) &&
            attempt.Meets(*earlier)) {
          attempt.Add(*earlier);
        }
      }
    }
    split.push_back(std::move(attempt.processes));
  }
  return split;
}

}  // namespace weft::diagnosis
