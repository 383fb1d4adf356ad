#include "collnet/session/survey.h"

#include <algorithm>
#include <utility>

namespace weft::collnet {

Placed Survey::Look(const Mesh& mesh) {
  Placed answer;
  for (int rank = mesh.size() - 1; rank >= 0; --rank) {
    if (!mesh.SharesMemory(rank)) continue;
    answer.lowest = rank;
    ++answer.sharers;
  }
  return answer;
}

void Survey::Add(int rank, Placed answer) {
  if (!std::exchange(answers_[rank], std::move(answer)).has_value()) ++answered_;
}

std::optional<Survey::Levels> Survey::Conclude(const Mesh& mesh, RingSizes ring_sizes) const {
  std::vector<int> labels;
  for (const std::optional<Placed>& answer : answers_) labels.push_back(answer->lowest);
  const auto placement = std::make_shared<const Placement>(labels);
  const int hosts = placement->hosts();
  if (hosts == 1 || hosts == mesh.size()) return std::nullopt;
  for (int rank = 0; rank < mesh.size(); ++rank) {
    const Placed& answer = AnswerOf(rank);
    const auto neighbours = std::ssize(placement->RanksOf(placement->HostOf(rank)));
    // Sharing memory need not be transitive, and a rank may have run short of ports.
    if (answer.sharers != neighbours || (neighbours > 1 && answer.handle.empty()) ||
        mesh.IntroductionOf(rank).strands.empty()) {
      return std::nullopt;
    }
  }
  const int each = std::max(1, mesh.strands());
  const RingSizes between_hosts = ring_sizes.Among(hosts, mesh.size()).OfStrand(hosts, each);
  if (!placement->Fits(between_hosts.max_chunk())) return std::nullopt;
  return Levels{placement, std::min(kMaxStrands, each * placement->fewest()), between_hosts};
}

bool Survey::requires_reducers() const {
  return std::ranges::any_of(answers_,
                             [](const auto& answer) { return answer->requires_reducers; });
}

}  // namespace weft::collnet
