#include "collnet/session/leader.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace weft::collnet {
namespace {

// A smaller change in a reducer's share is not worth a pause.
constexpr double kTolerance = 0.05;

}  // namespace

void Leader::Offer(ReducerNews news) {
  std::ranges::move(news.offers, std::back_inserter(offers_));
  std::ranges::move(news.refusals, std::back_inserter(fallbacks_));
}

void Leader::Dismiss() {
  offers_.clear();
  for (uint32_t id = 0; id < next_id_; ++id) OnGrant(id, 0);
}

void Leader::OnGrant(uint32_t id, uint32_t mbps) {
  if (mbps == 0) {
    balancer_.Remove(id);
  } else {
    balancer_.Regrant(id, mbps);
  }
}

void Leader::OnLost(const Unreached& reducer) {
  if (balancer_.Remove(reducer.id)) fallbacks_.push_back(reducer.refusal);
}

void Leader::OnSample(const Sample& sample) {
  if (phase_ == Phase::kIdle && epoch_.has_value() && sample.epoch == epoch_->number &&
      !WantsChange()) {
    balancer_.OnSample(sample);
  }
}

void Leader::OnReached(int member, const Reached& reached) {
  if (phase_ != Phase::kProposed) return;
  answered_[member] = true;
  if (!epoch_.has_value()) {
    link_mbps_ = std::clamp(reached.link_mbps, 1U, link_mbps_);
    balancer_.SetLink(link_mbps_);
    one_host_ &= reached.one_host;
    requires_reducers_ |= reached.requires_reducers;
  }
  for (const Unreached& failure : reached.failures) OnLost(failure);
}

void Leader::OnPaused(int member, const Paused& paused) {
  if (phase_ != Phase::kPausing) return;
  answered_[member] = true;
  furthest_chunk_ = std::max(furthest_chunk_, paused.chunk);
}

void Leader::OnGoodbye(int member, const Goodbye& goodbye) {
  departed_[member] = goodbye.chunks;
  furthest_chunk_ = std::max(furthest_chunk_, goodbye.chunks);
}

bool Leader::AllAnswered() const {
  for (int member = 0; member < std::ssize(answered_); ++member) {
    if (!answered_[member] && !departed_.contains(member)) return false;
  }
  return true;
}

std::optional<Message> Leader::Next() {
  if (phase_ == Phase::kIdle) {
    if (!WantsChange()) return std::nullopt;
    return MakeProposal();
  }
  if (!AllAnswered()) return std::nullopt;
  // Before the first epoch, ranks are paused already.
  if (phase_ == Phase::kPausing || !epoch_.has_value()) return MakeCommit();
  phase_ = Phase::kPausing;
  answered_.assign(answered_.size(), false);
  return Pause{};
}

bool Leader::WantsChange() const {
  if (!epoch_.has_value() || !offers_.empty() || !fallbacks_.empty()) return true;
  const Epoch wanted = MakeEpoch();
  return wanted.link_mbps != epoch_->link_mbps ||
         !std::ranges::equal(wanted.reducers, epoch_->reducers, [](const auto& a, const auto& b) {
           return a.id == b.id && std::abs(1.0 * a.weight - b.weight) <= kTolerance * b.weight;
         });
}

Message Leader::MakeProposal() {
  Propose propose;
  for (ReducerOffer& offer : std::exchange(offers_, {})) {
    if (balancer_.shards() >= max_reducers_) break;
    balancer_.Add(next_id_, offer.name, offer.mbps);
    propose.candidates.push_back({next_id_++, std::move(offer)});
  }
  phase_ = Phase::kProposed;
  answered_.assign(answered_.size(), false);
  return propose;
}

Message Leader::MakeCommit() {
  phase_ = Phase::kIdle;
  const bool connecting = !epoch_.has_value();
  if (!wants_reducers()) {
    for (uint32_t id = 0; id < next_id_; ++id) balancer_.Remove(id);
    fallbacks_.clear();
  }
  if (connecting && strands_ == 0 && requires_reducers_ && wants_reducers() &&
      balancer_.shards() == 0) {
    const std::string why = fallbacks_.empty() ? "rank 0 leased no reducer" : fallbacks_[0].message;
    epoch_ = MakeEpoch();
    return Failure{.code = absl::StatusCode::kUnavailable,
                   .kind = metrics::ErrorKind::kReducerLost,
                   .message = why + "; WEFT_REDUCERS=require forbids going on without it"};
  }
  Epoch epoch = MakeEpoch();
  epoch.number = connecting ? 0 : epoch_->number + 1;
  epoch_ = epoch;
  return Commit{std::move(epoch), std::exchange(fallbacks_, {}), static_cast<uint8_t>(strands_)};
}

Epoch Leader::MakeEpoch() const {
  Epoch epoch = balancer_.Plan();
  epoch.first_chunk = furthest_chunk_;
  epoch.one_host = one_host_;
  return epoch;
}

}  // namespace weft::collnet
