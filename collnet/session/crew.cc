#include "collnet/session/crew.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "base/log.h"
#include "collnet/plan/placement.h"

namespace weft::collnet {

Crew::Crew(const std::vector<std::shared_ptr<StrandLoop>>& loops, transport::PortOptions port,
           Nanos peer_timeout, StrandObservers& observers)
    : observers_(observers) {
  port.rail_sharers = static_cast<int>(loops.size());
  for (const std::shared_ptr<StrandLoop>& loop : loops) {
    absl::StatusOr<std::unique_ptr<BulkStrand>> strand =
        BulkStrand::Listen(loop, port, peer_timeout, events_, size());
    if (!strand.ok()) {
      base::LogWarning(absl::StrCat("going on with fewer strands: ", strand.status().message()));
      break;
    }
    slots_.push_back({*std::move(strand)});
  }
}

std::vector<std::string> Crew::handles() const {
  std::vector<std::string> handles;
  for (const Slot& slot : slots_) handles.push_back(slot.strand->handle());
  return handles;
}

void Crew::Connect(int strands, const std::shared_ptr<const Placement>& placement, const Mesh& mesh,
                   const GroupOptions& options, RingSizes ring_sizes) {
  const int member = placement != nullptr ? placement->HostOf(mesh.rank()) : mesh.rank();
  int first = 0;
  turn_ = 1;
  if (placement != nullptr) {
    const std::span<const int> ranks = placement->RanksOf(member);
    first = static_cast<int>(std::ranges::find(ranks, mesh.rank()) - ranks.begin());
    turn_ = static_cast<int>(ranks.size());
  }
  slots_.resize((strands - first + turn_ - 1) / turn_);
  for (int index = first; index < strands; index += turn_) {
    GroupOptions bulk{.rank = member,
                      .require_reducers = options.require_reducers && index == 0,
                      .compression = options.compression,
                      .bulk = BulkPlace{index, strands, placement}};
    for (Leased& leased : early_) {
      if (leased.strand != index) continue;
      std::ranges::move(leased.news.offers, std::back_inserter(bulk.reducers.offers));
      std::ranges::move(leased.news.refusals, std::back_inserter(bulk.reducers.refusals));
    }
    std::vector<int> carriers;
    if (placement == nullptr) bulk.members = mesh.StrandMembers(index);
    for (int host = 0; placement != nullptr && host < placement->hosts(); ++host) {
      const int carrier = carriers.emplace_back(placement->Carrier(host, index));
      bulk.members.push_back(
          {mesh.IntroductionOf(carrier).strands[index / placement->RanksOf(host).size()]});
    }
    bulk.observer = &observers_.Of(SlotOf(index), std::move(carriers));
    slots_[SlotOf(index)].strand->Connect(bulk, ring_sizes);
  }
  early_.clear();
}

void Crew::OfferReducers(int strand, ReducerNews news) {
  if (!started()) return early_.push_back({strand, std::move(news)});
  if (strand >= 0 && SlotOf(strand) < size()) slots_[SlotOf(strand)].strand->OfferReducers(news);
}

void Crew::DismissReducers() {
  for (const Slot& slot : slots_) slot.strand->DismissReducers();
}

uint32_t Crew::GrantedMbps() const {
  uint32_t mbps = 0;
  for (const Slot& slot : slots_) mbps += slot.strand->GrantedMbps();
  return mbps;
}

bool Crew::TakeDone(int slot) {
  if (slots_[slot].ranges_done == 0) return false;
  --slots_[slot].ranges_done;
  return true;
}

bool Crew::Poll() {
  if (!started()) return false;
  const std::vector<BulkEvent>& events = events_.Take();
  for (const BulkEvent& event : events) {
    Slot& slot = slots_[event.strand];
    switch (event.kind) {
      case BulkEvent::Kind::kConnected:
        ++connected_;
        observers_.Flush();
        break;
      case BulkEvent::Kind::kRangeDone:
        ++slot.ranges_done;
        break;
      case BulkEvent::Kind::kDrained:
        ++*drained_;
        break;
      case BulkEvent::Kind::kFailed:
        if (!failure_.has_value()) failure_ = slot.strand->failure();
        break;
    }
  }
  return !events.empty();
}

bool Crew::Drain() {
  if (!drained_.has_value()) {
    drained_ = 0;
    for (const Slot& slot : slots_) slot.strand->Drain();
  }
  return *drained_ == slots_.size();
}

void Crew::Fail(const Failure& failure) {
  for (const Slot& slot : slots_) slot.strand->Fail(failure);
}

void Crew::Close() {
  for (const Slot& slot : slots_) slot.strand->Close();
}

}  // namespace weft::collnet
