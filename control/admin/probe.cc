#include "control/admin/probe.h"

#include <algorithm>
#include <tuple>
#include <vector>

#include "base/process.h"
#include "base/status.h"
#include "control/admin/limits.h"
#include "control/admin/orders.h"

namespace weft::control {
namespace {

// A round-robin tournament: i meets round - i, and whoever would meet itself meets the last
// instead, or rests if the count is odd.
std::vector<std::pair<int, int>> Pairs(int count, int round) {
  if (count == 1) return {{0, 0}};
  const int circle = (count - 1) | 1;
  std::vector<std::pair<int, int>> pairs;
  for (int i = 0; i < circle; ++i) {
    int partner = (round + circle - i) % circle;
    if (partner == i) partner = circle;
    if (i < partner && partner < count) pairs.emplace_back(i, partner);
  }
  return pairs;
}

}  // namespace

absl::StatusOr<v1::ProbeResponse> Probe(JobRegistry& registry, const v1::ProbeRequest& request,
                                        const std::function<bool()>& cancelled) {
  if (registry.meetings() == nullptr) {
    return absl::FailedPreconditionError("a probe pairs up pods, so ask the coordinator for it");
  }
  if (request.rounds() < 1) return absl::InvalidArgumentError("a probe needs at least one round");
  WEFT_ASSIGN_OR_RETURN(const auto by_id, Pods(registry, request.job()));
  if (by_id.empty())
    return absl::FailedPreconditionError("no sidecar is reporting, so nothing can be probed");
  std::vector<std::pair<std::string, uint64_t>> pods;
  for (const auto& [id, pod] : by_id) pods.emplace_back(pod, id);
  std::ranges::sort(pods);

  const int count = static_cast<int>(pods.size());
  v1::ProbeResponse response;
  response.set_pairs(std::max(1, count * (count - 1) / 2));
  for (int round = 0; round < std::min(request.rounds(), (count - 1) | 1) && !cancelled();
       ++round) {
    const std::vector<std::pair<int, int>> pairs = Pairs(count, round);
    std::vector<Dispatch::Task> tasks;
    for (const auto& [from, to] : pairs) {
      v1::Order order;
      order.mutable_probe()->set_meeting(base::RandomWord());
      tasks.push_back({pods[from].second, order});
      order.mutable_probe()->set_rank(1);
      tasks.push_back({pods[to].second, order});
    }
    registry.dispatch().Run(tasks, kProbeRoundTimeout);
    for (size_t i = 0; i < pairs.size(); ++i) {
      v1::Link& link = *response.add_links();
      if (const auto& result = tasks[2 * i].result) link = result->link();
      if (!tasks[2 * i].result || !tasks[2 * i + 1].result)
        link.set_error("a sidecar did not answer");
      link.set_from(pods[pairs[i].first].first);
      link.set_to(pods[pairs[i].second].first);
    }
  }
  std::ranges::stable_sort(*response.mutable_links(), {}, [](const v1::Link& link) {
    return std::tuple(link.error().empty(), std::min(link.forward_mbps(), link.backward_mbps()));
  });
  return response;
}

}  // namespace weft::control
