#include "collnet/strand/schedule.h"

#include <algorithm>

namespace weft::collnet {
namespace {

// A network does better with more under way.
constexpr size_t kBytesPerTurnOnHost = 128 << 10;
constexpr size_t kBytesPerTurn = 512 << 10;

}  // namespace

void Schedule::EnterNext() {
  const Epoch& epoch =
      plan_.emplace(ranks_, ring_sizes_, std::move(coming_.front()), placement_).epoch();
  plans_with_terms_.clear();
  coming_.pop_front();
  bytes_per_turn_ = epoch.one_host ? kBytesPerTurnOnHost : kBytesPerTurn;
  observer_.EnteredEpoch(epoch.number, static_cast<int>(epoch.reducers.size()));
}

const Plan& Schedule::PlanWithTerms(const Signature& signature) {
  const uint32_t chunk = placement_->LargestChunk(signature, ring_sizes_.max_chunk());
  if (const auto found = plans_with_terms_.find(chunk); found != plans_with_terms_.end())
    return found->second;
  Epoch epoch = plan_->epoch();
  if (!epoch.reducers_take_terms) {
    epoch.reducers.clear();
    epoch.rank_weight = 1;
  }
  return plans_with_terms_
      .try_emplace(chunk, ranks_, RingSizes{4 * chunk}, std::move(epoch), placement_)
      .first->second;
}

bool Schedule::Names(uint32_t reducer) const {
  const auto names_it = [&](const Epoch& epoch) {
    return std::ranges::find(epoch.reducers, reducer, &ReducerShare::id) != epoch.reducers.end();
  };
  return (plan_.has_value() && names_it(plan_->epoch())) || std::ranges::any_of(coming_, names_it);
}

}  // namespace weft::collnet
