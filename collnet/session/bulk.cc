#include "collnet/session/bulk.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/log.h"

namespace weft::collnet {

Bulk::Bulk(const Parts& parts)
    : ranks_(parts.ranks),
      port_(parts.port),
      ring_sizes_(parts.ring_sizes),
      timeout_ticks_(parts.timeout_ticks),
      network_(parts.network),
      backlog_(parts.backlog),
      observers_(parts.observers),
      survey_(parts.ranks),
      crew_(std::in_place, parts.loops, port_, timeout_ticks_ * transport::kTick, observers_) {}

void Bulk::Begin(Mesh& mesh, bool requires_reducers) {
  mesh_ = &mesh;
  surveyed_ = !mesh.full_service() || !GainsFromLevels(ranks_);
  if (surveyed_) return;
  Placed answer = Survey::Look(mesh);
  answer.requires_reducers = requires_reducers;
  if (answer.sharers > 1 && answer.sharers < ranks_) {
    transport::PortOptions options = port_;
    options.mapped_only = true;
    absl::StatusOr<std::unique_ptr<SideLinks>> links =
        SideLinks::Open(network_, options, answer.sharers,
                        ring_sizes_.Among(answer.sharers, ranks_).BetweenRanks());
    if (links.ok()) {
      neighbours_ = *std::move(links);
      answer.handle = neighbours_->handle();
    } else {
      base::LogWarning(
          absl::StrCat("each rank of a host will send its own copy: ", links.status().message()));
    }
  }
  mesh.Broadcast(answer);
  survey_.Add(mesh.rank(), std::move(answer));
}

bool Bulk::Handle(int rank, Message& message) {
  if (auto* placed = std::get_if<Placed>(&message)) {
    survey_.Add(rank, std::move(*placed));
  } else if (auto* leased = std::get_if<Leased>(&message)) {
    crew_->OfferReducers(leased->strand, std::move(leased->news));
  } else {
    return false;
  }
  return true;
}

void Bulk::OnGoodbye(int rank) {
  if (neighbours_ != nullptr) neighbours_->OnGoodbye(rank);
}

bool Bulk::Surveyed() {
  if (surveyed_ || mesh_ == nullptr || !survey_.complete()) return surveyed_;
  levels_ = survey_.Conclude(*mesh_, ring_sizes_);
  if (!levels_.has_value()) neighbours_.reset();
  return surveyed_ = true;
}

// A reducer that was asked for a shard for each strand sends them together, so each strand gets
// one.
void Bulk::ShareReducers(ReducerNews news, int strands) {
  std::vector<ReducerNews> shares(strands);
  shares[0].refusals = std::move(news.refusals);
  for (ReducerOffer& offer : news.offers)
    shares[shards_shared_++ % strands].offers.push_back(std::move(offer));
  for (int strand = 0; strand < strands; ++strand) {
    if (shares[strand].empty()) continue;
    const int carrier = levels_.has_value() ? levels_->placement->Carrier(0, strand) : 0;
    carrier == 0 ? crew_->OfferReducers(strand, std::move(shares[strand]))
                 : mesh_->Send(carrier, Leased{strand, std::move(shares[strand])});
  }
}

void Bulk::Connect(int strands, GroupOptions options) {
  if (!levels_.has_value()) {
    crew_->Connect(strands, nullptr, *mesh_, options, ring_sizes_.OfStrand(ranks_, strands));
    striper_.emplace(network_, backlog_, *crew_);
    return;
  }
  options.require_reducers = requires_reducers();
  crew_->Connect(strands, levels_->placement, *mesh_, options, levels_->ring_sizes);
  const Placement& placement = *levels_->placement;
  const std::span<const int> ranks = placement.RanksOf(placement.HostOf(mesh_->rank()));
  const auto sharers = static_cast<int>(ranks.size());
  const auto own = static_cast<int>(std::ranges::find(ranks, mesh_->rank()) - ranks.begin());
  std::vector<transport::Connection*> connections(sharers);
  for (int index = 0; index < sharers; ++index) {
    if (index != own)
      connections[index] =
          &neighbours_->Link(ranks[index], index, survey_.AnswerOf(ranks[index]).handle, own);
  }
  combiner_.emplace(Combiner::Parts{mesh_->rank(), placement, strands, std::move(connections),
                                    ring_sizes_.Among(sharers, ranks_).max_chunk(), network_,
                                    backlog_, *crew_, observers_.OfCombiner()});
}

bool Bulk::Poll() {
  const bool news = crew_->Poll();
  if (striper_.has_value()) return striper_->Poll() || news;
  if (combining_) return combiner_->Poll() || news;
  combining_ = combiner_.has_value() && combiner_->connected();
  return combining_ || news;
}

void Bulk::Tick() {
  if (combiner_.has_value()) combiner_->Tick();
  if (neighbours_ != nullptr && !failure_.has_value())
    failure_ = neighbours_->Tick(mesh_->rank(), timeout_ticks_);
}

void Bulk::Report() const {
  if (neighbours_ != nullptr) neighbours_->Report(observers_.OfCombiner());
}

bool Bulk::Drain() {
  const bool delivered = neighbours_ == nullptr || neighbours_->Drain();
  return crew_->Drain() && delivered;
}

}  // namespace weft::collnet
