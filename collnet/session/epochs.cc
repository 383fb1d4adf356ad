#include "collnet/session/epochs.h"

#include <algorithm>
#include <utility>
#include <variant>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/log.h"
#include "transport/loop/task.h"

namespace weft::collnet {

Epochs::Epochs(const Parts& parts) : parts_(parts) {
  if (parts.mesh.rank() == 0) leader_.emplace(parts.mesh.size(), parts.max_reducers);
}

void Epochs::Start(Strand& strand, bool one_host, int strands) {
  strand_ = &strand;
  one_host_ = one_host;
  strands_ = strands;
  if (leader_.has_value()) leader_->SetStrands(strands);
}

void Epochs::Offer(ReducerNews news) {
  if (leader_.has_value()) leader_->Offer(std::move(news));
}

void Epochs::DismissReducers() {
  if (leader_.has_value()) leader_->Dismiss();
}

void Epochs::OnGrant(uint32_t reducer, uint32_t mbps) {
  if (leader_.has_value()) leader_->OnGrant(reducer, mbps);
}

void Epochs::OnLost(const Unreached& reducer) {
  if (leader_.has_value()) leader_->OnLost(reducer);
}

void Epochs::Measure() {
  const metrics::ReducerTrouble quiet = parts_.reducers.Quietest();
  // With no large allreduce, a reducer cannot show that it has been mended.
  constexpr int kRecentTicks = transport::Ticks(30 * kSecond);
  ticks_since_sample_ = std::min(ticks_since_sample_ + 1, kRecentTicks);
  const bool measured = leader_.has_value() && ticks_since_sample_ < kRecentTicks;
  parts_.observer.SetReducerTrouble(quiet.name.empty() && measured ? leader_->Slowest() : quiet);
  if (!leader_.has_value() || !committed_) return;
  if (const std::optional<Sample> sample = strand_->TakeSample()) {
    leader_->OnSample(*sample);
    ticks_since_sample_ = 0;
  }
  for (const std::string& line : leader_->TakeNews()) {
    if (logs()) base::LogWarning(line);
  }
}

std::optional<Failure> Epochs::Handle(int member, Message& message) {
  if (auto* commit = std::get_if<Commit>(&message)) return Follow(*commit);
  if (auto* propose = std::get_if<Propose>(&message)) {
    candidates_ = std::move(propose->candidates);
    owes_reached_ = true;
  } else if (std::holds_alternative<Pause>(message) && committed_) {
    const Paused paused{strand_->Pause()};
    leader_.has_value() ? leader_->OnPaused(parts_.mesh.self(), paused)
                        : parts_.mesh.Send(0, paused);
  } else if (const auto* reached = std::get_if<Reached>(&message); reached != nullptr && leader_) {
    leader_->OnReached(member, *reached);
  } else if (const auto* paused = std::get_if<Paused>(&message); paused != nullptr && leader_) {
    leader_->OnPaused(member, *paused);
  }
  return std::nullopt;
}

void Epochs::OnGoodbye(int member, const Goodbye& goodbye) {
  if (leader_.has_value()) leader_->OnGoodbye(member, goodbye);
  // A change of epoch that rank 0 began will never be committed.
  if (parts_.mesh.RankOf(member) == 0 && committed_) strand_->Resume();
}

std::optional<Failure> Epochs::Advance() {
  if (strand_ == nullptr) return std::nullopt;
  while (true) {
    AnswerProposal();
    std::optional<Message> message = leader_.has_value() ? leader_->Next() : std::nullopt;
    if (!message.has_value()) return std::nullopt;
    if (auto* failure = std::get_if<Failure>(&*message)) return std::move(*failure);
    parts_.mesh.Broadcast(*message);
    if (auto failure = Handle(parts_.mesh.self(), *message)) return failure;
  }
}

void Epochs::AnswerProposal() {
  if (!owes_reached_) return;
  // Not before the mesh is connected, since that is when the ranks know their version.
  if (!candidates_.empty())
    parts_.reducers.Dial(std::exchange(candidates_, {}), parts_.mesh.protocol());
  std::optional<std::vector<Unreached>> failures = parts_.reducers.Unreachable();
  if (!failures.has_value()) return;
  owes_reached_ = false;
  Mesh& mesh = parts_.mesh;
  const uint32_t mbps = mesh.port().mbps() / (parts_.bulk.has_value() ? parts_.bulk->strands : 1);
  const Reached reached{*std::move(failures), mbps, one_host_, parts_.requires_reducers};
  leader_.has_value() ? leader_->OnReached(mesh.self(), reached) : mesh.Send(0, reached);
}

std::optional<Failure> Epochs::Follow(Commit& commit) {
  Epoch& epoch = commit.epoch;
  epoch.strands = parts_.bulk.has_value() ? parts_.bulk->strands : 0;
  epoch.paces = (parts_.mesh.protocol().features & transport::kFeatureTerms) != 0;
  const bool has_owner =
      epoch.rank_weight > 0 || std::ranges::any_of(epoch.reducers, &ReducerShare::weight);
  if (strand_ == nullptr || !has_owner || commit.strands > strands_ ||
      !parts_.reducers.Adopt(epoch, *strand_)) {
    return Failure{.culprit = parts_.mesh.NameOf(0),
                   .message = absl::StrCat("rank ", parts_.mesh.NameOf(0), " sent rank ",
                                           parts_.mesh.name(), " a plan that it cannot follow")};
  }
  const bool of_hosts = parts_.bulk.has_value() && parts_.bulk->placement != nullptr;
  if (logs() && of_hosts && !epoch.reducers_take_terms) {
    base::LogWarningOnce(
        "a reducer of an earlier release cannot finish the sums that hosts begin, so narrow "
        "floats, averages and uneven hosts go without reducers; upgrade it");
  }
  for (const ReducerRefusal& fallback : commit.fallbacks) {
    parts_.observer.FellBack(fallback.reason);
    if (logs()) base::LogWarning(fallback.message + "; the ranks do that part of the sum");
  }
  if (logs() && (epoch.number > 0 || !epoch.reducers.empty())) {
    base::LogInfo(absl::StrCat("epoch ", epoch.number, ": ", parts_.mesh.size(),
                               of_hosts ? " hosts, " : " ranks, ", epoch.reducers.size(),
                               " reducers"));
  }
  strand_->AddEpoch(std::move(commit.epoch));
  if (!std::exchange(committed_, true)) strands_ = commit.strands;
  return std::nullopt;
}

}  // namespace weft::collnet
