#include "collnet/session/balancer.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <set>
#include <utility>

#include "absl/strings/str_format.h"
#include "collnet/plan/forecast.h"

namespace weft::collnet {
namespace {

// A rate outside these parts of the expected one is a surprise.
constexpr double kLow = 0.75;
constexpr double kHigh = 1.35;
constexpr double kLeastGain = 1.08;
constexpr double kHarm = 0.85;  // More than noise takes from a rate.
// A queue forms only at the owner that is the limit.
constexpr Nanos kSlowAnswerRatio = 3;
// A reducer with less than this part of a rank's link gains next to nothing, and could lose much.
constexpr double kFeeble = 0.25;
// Cutting one that has less than this part of it could gain only by chance.
constexpr double kNegligible = 0.01;
constexpr double kProbeStep = 3;
constexpr int kFirstRest = 8;
constexpr int kLongestProbeRest = 64;
constexpr int kLongestSearchRest = 1024;

bool Differ(double a, double b) { return std::abs(a - b) > 0.1 * std::max(a, b); }

}  // namespace

void Balancer::Add(uint32_t id, std::string name, uint32_t mbps) {
  Settle();
  shards_[id] = {std::move(name), std::max(mbps, 1U)};
}

void Balancer::Regrant(uint32_t id, uint32_t mbps) {
  const auto found = shards_.find(id);
  if (found == shards_.end()) return;
  if (Differ(found->second.grant, mbps)) Settle();
  found->second.grant = mbps;
}

bool Balancer::Remove(uint32_t id) {
  if (!shards_.contains(id)) return false;
  Settle();
  setting_.factors.erase(id);
  shards_.erase(id);
  return true;
}

double Balancer::Offered(const Setting& setting, uint32_t id) const {
  const auto factor = setting.factors.find(id);
  return shards_.at(id).grant * (factor != setting.factors.end() ? factor->second : 1);
}

double Balancer::Alike(uint32_t id) const {
  const auto same = [&](const auto& other) { return other.second.name == shards_.at(id).name; };
  return link_mbps_ / static_cast<double>(std::ranges::count_if(shards_, same));
}

double Balancer::Part(const Setting& setting, uint32_t id) const {
  return Offered(setting, id) / std::min<double>(shards_.at(id).grant, Alike(id));
}

bool Balancer::IsCut(uint32_t id) const { return Part(setting_, id) < 0.5; }

metrics::ReducerTrouble Balancer::Slowest() const {
  const Setting& settled = trial_.has_value() ? trial_->best : setting_;
  metrics::ReducerTrouble worst;
  for (const auto& [id, shard] : shards_) {
    if (!shard.failed_probe) continue;
    // Where all are cut alike, it is the reported speeds that are wrong.
    double best_other = 0;
    for (const auto& [other_id, other] : shards_) {
      if (other.name != shard.name) best_other = std::max(best_other, Part(settled, other_id));
    }
    const double part = Part(settled, id) / (best_other > 0 ? std::min(best_other, 1.0) : 1);
    const metrics::ReducerTrouble trouble{shard.name, 0, static_cast<int>(std::ceil(100 * part))};
    if (part < kFeeble && trouble.WorseThan(worst)) worst = trouble;
  }
  return worst;
}

Shares Balancer::SharesOf(const Setting& setting) const {
  std::vector<double> offered;
  offered.reserve(shards_.size());
  for (const auto& [id, shard] : shards_) offered.push_back(Offered(setting, id));
  return Divide(ranks_, link_mbps_, offered);
}

double Balancer::Promised(const Setting& setting) const {
  return link_mbps_ * kPayloadShare / SharesOf(setting).passes;
}

Epoch Balancer::Plan() const {
  const Shares shares = SharesOf(setting_);
  Epoch epoch{.rank_weight = Weight(shares.rank),
              .link_mbps = setting_.chunk_mbps != 0 ? setting_.chunk_mbps : link_mbps_};
  for (const auto& [id, shard] : shards_)
    epoch.reducers.push_back({id, Weight(shares.reducers[epoch.reducers.size()])});
  return epoch;
}

bool Balancer::StandsOut(const Sample& sample, uint32_t id) {
  const auto own = sample.reducers_answer.find(id);
  if (own == sample.reducers_answer.end()) return false;
  const auto far_quicker = [&](Nanos other) {
    return other > 0 && other * kSlowAnswerRatio < own->second;
  };
  return far_quicker(sample.ranks_answer) ||
         std::ranges::any_of(sample.reducers_answer,
                             [&](const auto& other) { return far_quicker(other.second); });
}

bool Balancer::AnyStandsOut(const Sample& sample) const {
  return std::ranges::any_of(shards_,
                             [&](const auto& shard) { return StandsOut(sample, shard.first); });
}

std::string Balancer::LastToAnswer(const Sample& sample) const {
  if (sample.reducers_answer.empty()) return "";
  const auto [first, last] = std::ranges::minmax_element(
      sample.reducers_answer, {}, [](const auto& answer) { return answer.second; });
  const bool clearly = 2 * last->second > 3 * first->second && shards_.contains(last->first);
  return clearly ? shards_.at(last->first).name : "";
}

void Balancer::OnSample(const Sample& sample) {
  if (trial_.has_value()) return Judge(sample);
  since_trial_ = std::min(since_trial_ + 1, kLongestProbeRest);
  since_search_ = std::min(since_search_ + 1, kLongestSearchRest);
  const double before =
      std::min(std::exchange(last_mbps_, sample.mbps), normal_ * Promised(setting_));
  const double surprise = sample.mbps / (normal_ * Promised(setting_));
  // Where the ranks misreport, the rate that is taken as normal may hide a reducer that is slow.
  const bool suspect = since_search_ >= search_rest_ && sample.mbps < kLow * Promised(setting_) &&
                       AnyStandsOut(sample);
  surprises_ = surprise < kLow || surprise > kHigh || suspect ? surprises_ + 1 : 0;
  // One may be a rank that lost its core for a moment.
  if (surprises_ >= 2) return Search(sample, surprise);
  // Beside one sample that was a dip, a harmful probe would pass.
  if (surprises_ == 0 && (recovering_ || since_trial_ >= probe_rest_))
    Probe(std::max(sample.mbps, (sample.mbps + before) / 2));
}

std::deque<Balancer::Setting> Balancer::Guesses(const Sample& sample, double surprise) const {
  const Shares shares = SharesOf(setting_);
  Setting slow_ones = setting_;   // Those that stand out carry all that they can.
  Setting sole_cause = setting_;  // They are also why the normal rate is low.
  Setting slowest = setting_;     // The last to answer does: a short window hides most of a queue.
  Setting all_slow = setting_;    // All do.
  Setting alike = setting_;       // Every link is like every other, whatever it reports.
  const std::string last = LastToAnswer(sample);
  const bool any_stands_out = AnyStandsOut(sample);
  size_t index = 0;
  bool busier = false;
  for (const auto& [id, shard] : shards_) {
    const double share = shares.reducers[index++];
    const double carried = ranks_ * share * sample.mbps / (normal_ * kPayloadShare);
    const double factor = carried * (carried < kFeeble * Alike(id) ? 0.5 : 1) / shard.grant;
    // One that was cut has few chunks, so its queue may not show.
    const bool relapsed =
        surprise < 1 && !any_stands_out && IsCut(id) && carried > kNegligible * Alike(id);
    if (StandsOut(sample, id) || relapsed) slow_ones.factors[id] = factor;
    if (StandsOut(sample, id)) sole_cause.factors[id] = factor * normal_;
    if (shard.name == last) slowest.factors[id] = factor;
    all_slow.factors[id] = factor;
    alike.factors[id] = Alike(id) / shard.grant;
    busier |= ranks_ * share > 1.1 * shares.passes * Alike(id) / link_mbps_;
  }
  std::deque<Setting> guesses;
  const auto consider = [&](const Setting& guess) {
    const Shares theirs = SharesOf(guess);
    if (!std::ranges::equal(shares.reducers, theirs.reducers, std::not_fn(Differ)))
      guesses.push_back(guess);
  };
  consider(slow_ones);
  if (surprise < 0.5 && !any_stands_out) consider(slowest);
  consider(alike);
  if (normal_ < kLow) consider(sole_cause);
  if (surprise < 1 && (busier || surprise < 0.5)) consider(all_slow);

  // Chunks are cut in powers of two, and CPUs that are the limit want large ones.
  const double carried = sample.mbps * shares.passes / kPayloadShare;
  const uint32_t cut_for = Plan().link_mbps;
  if (carried < cut_for / 8.0 || carried > 2.0 * cut_for) {
    guesses.push_back(setting_);
    guesses.back().chunk_mbps = static_cast<uint32_t>(std::clamp(carried, 1.0, 1e9));
  }
  return guesses;
}

void Balancer::Search(const Sample& sample, double surprise) {
  const bool urgent = surprise < 0.5 && AnyStandsOut(sample);
  if (since_search_ < search_rest_ && !urgent) return;
  recovering_ = false;
  const std::string last = LastToAnswer(sample);
  for (auto& [id, shard] : shards_) {
    if (!IsCut(id)) shard.lagged = shard.failed_probe = false;
    shard.lagged |= StandsOut(sample, id) || shard.name == last;
  }
  trial_ = Trial{setting_, sample.mbps, Guesses(sample, surprise)};
  Judge({});
}

void Balancer::Probe(double mbps) {
  const auto is_cut = [&](uint32_t id) {
    const Shard& shard = shards_.at(id);
    if (recovering_)
      return shard.name == last_probed_ && Offered(setting_, id) < 0.99 * shard.grant;
    return IsCut(id);
  };
  std::set<std::string> names;
  for (const auto& [id, factor] : setting_.factors) {
    if (is_cut(id)) names.insert(shards_.at(id).name);
  }
  if (names.empty()) {
    recovering_ = false;
    return;
  }
  const auto next = names.upper_bound(last_probed_);
  const std::string name = next != names.end() ? *next : *names.begin();
  Setting raised = setting_;
  for (auto& [id, factor] : raised.factors) {
    const Shard& shard = shards_.at(id);
    if (shard.name != name || !is_cut(id)) continue;
    // A reducer that reports too much is most likely like the ranks, so the way up stops there
    // first.
    const double now = Offered(setting_, id);
    const double most =
        now < 0.9 * Alike(id) ? std::min<double>(Alike(id), shard.grant) : shard.grant;
    factor = std::min(most, kProbeStep * now) / shard.grant;
  }
  last_probed_ = name;
  trial_ = Trial{.best = std::exchange(setting_, raised), .best_mbps = mbps, .probed = name};
}

void Balancer::Judge(const Sample& sample) {
  Trial& trial = *trial_;
  const auto overloaded = [&](const auto& shard) {
    return shard.second.name == trial.probed && StandsOut(sample, shard.first);
  };
  // A small share gains too little to measure, so a probe need only do no harm.
  const double needed = trial.probed.empty()                       ? kLeastGain
                        : std::ranges::any_of(shards_, overloaded) ? 1.03
                                                                   : 0.93;
  if (sample.mbps > needed * trial.best_mbps) {
    Announce(trial.best, setting_);
    trial.best = setting_;
    trial.best_mbps = sample.mbps;
    trial.gained = true;
    // What is left was guessed from a rate that no longer holds. If this one surprises too, so be
    // it.
    trial.untried.clear();
  }
  if (!trial.untried.empty()) {
    setting_ = std::move(trial.untried.front());
    return trial.untried.pop_front();
  }
  if (!trial.probed.empty()) {
    for (auto& [id, shard] : shards_) {
      shard.failed_probe |= shard.name == trial.probed && shard.lagged && !trial.gained &&
                            (StandsOut(sample, id) || sample.mbps < kHarm * trial.best_mbps);
    }
    recovering_ = trial.gained;
    probe_rest_ = std::clamp(trial.gained ? 0 : 2 * probe_rest_, kFirstRest, kLongestProbeRest);
  } else if (trial.gained) {
    normal_ = std::max(normal_, std::min(1.0, trial.best_mbps / Promised(trial.best)));
    search_rest_ = 0;
    probe_rest_ = kFirstRest;
  } else {
    normal_ = trial.best_mbps / Promised(trial.best);
    if (sample.mbps > 0)
      search_rest_ = std::clamp(2 * search_rest_, kFirstRest, kLongestSearchRest);
  }
  Settle();
}

void Balancer::Settle() {
  surprises_ = 0;
  if (!trial_.has_value()) return;
  setting_ = std::move(trial_->best);
  last_mbps_ = trial_->best_mbps;
  if (trial_->probed.empty()) since_search_ = 0;
  trial_.reset();
  since_trial_ = 0;
}

void Balancer::Announce(const Setting& before, const Setting& after) {
  std::map<std::string, double> changed;
  for (const auto& [id, shard] : shards_) {
    if (Differ(Offered(before, id), Offered(after, id)))
      changed[shard.name] = Offered(after, id) / shard.grant;
  }
  for (const auto& [name, factor] : changed) {
    news_.push_back(absl::StrFormat(
        "as measured, reducer %s is now planned at %.0f%% of the speed that it grants", name,
        100 * factor));
  }
}

}  // namespace weft::collnet
