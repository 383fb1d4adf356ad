#include "collnet/session/reducer_links.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/encoding.h"
#include "base/log.h"
#include "base/status.h"
#include "transport/loop/task.h"

namespace weft::collnet {
namespace {

constexpr int kDialTicks = transport::Ticks(5 * kSecond);
// Giving up on a reducer costs only its bandwidth, so it gets less patience than a rank.
constexpr int kSilenceTicks = transport::Ticks(5 * kSecond);
constexpr int kNotableSilenceTicks = transport::Ticks(kSecond);

}  // namespace

ReducerLinks::~ReducerLinks() {
  for (auto& [id, link] : links_) Leave(link);
}

void ReducerLinks::Leave(Link& link) {
  if (link.connection == nullptr) return;
  link.connection->Send(base::Encode(Message(Goodbye())));
  if (const transport::Channel* channel = link.connection->channel())
    closed_traffic_ += channel->traffic();
  closed_events_ += link.port->events();
}

void ReducerLinks::Dial(const std::vector<Candidate>& candidates, base::Protocol group) {
  options_.versions = Common(options_.versions, {0, group.version, group.features});
  for (const Candidate& candidate : candidates) {
    Link& link = links_[candidate.id];
    link.name = candidate.offer.name;
    link.opened = Open(link, candidate.offer.contact);
  }
}

absl::Status ReducerLinks::Open(Link& link, const transport::Contact& contact) {
  WEFT_ASSIGN_OR_RETURN(link.port, network_.OpenPort(options_));
  WEFT_RETURN_IF_ERROR(link.port->Provision(1, ring_sizes_.ToReducer()));
  link.connection = link.port->Dial(0, contact, rank_);
  return absl::OkStatus();
}

std::optional<std::vector<Unreached>> ReducerLinks::Unreachable() const {
  std::vector<Unreached> failures;
  for (const auto& [id, link] : links_) {
    if (!link.candidate) continue;
    absl::Status status = link.opened.ok() ? link.connection->status() : link.opened;
    if (status.ok()) {
      if (link.connection->channel() != nullptr) continue;
      if (link.ticks < std::min(timeout_ticks_, kDialTicks)) return std::nullopt;
      status = absl::DeadlineExceededError(link.connection->Pending());
    }
    const auto reason = absl::IsUnimplemented(status) ? metrics::FallbackReason::kIncompatible
                                                      : metrics::FallbackReason::kUnreachable;
    failures.push_back({id,
                        {reason, absl::StrCat("rank ", name_, " cannot use reducer ", link.name,
                                              ": ", status.message())}});
  }
  return failures;
}

bool ReducerLinks::Adopt(Epoch& epoch, Strand& strand) {
  for (const ReducerShare& share : epoch.reducers) {
    if (strand.NeedsReducer(share.id)) continue;  // Known, though perhaps lost since.
    const auto found = links_.find(share.id);
    if (found == links_.end() || !found->second.opened.ok()) return false;
    transport::Channel* channel = found->second.connection->channel();
    if (channel == nullptr) return false;
    const uint64_t features = found->second.connection->common_versions().features;
    const bool decodes = (features & transport::kFeatureCodecs) != 0;
    if ((features & transport::kFeatureTerms) == 0) without_terms_.insert(share.id);
    if (!decodes && strand.encodes())
      base::LogWarningOnce(
          "a reducer of an earlier release has no codecs, so it gets raw data; upgrade it");
    strand.AddReducer(share.id, channel, decodes);
    found->second.candidate = false;
  }
  for (const ReducerShare& share : epoch.reducers)
    epoch.reducers_take_terms &= !without_terms_.contains(share.id);
  for (auto& [id, link] : links_) {
    if (link.candidate) Leave(link);
  }
  std::erase_if(links_, [](const auto& item) { return item.second.candidate; });
  return true;
}

std::string ReducerLinks::NameOf(uint32_t id) const {
  const auto found = links_.find(id);
  return found != links_.end() ? found->second.name : absl::StrCat("number ", id);
}

uint64_t ReducerLinks::events() const {
  uint64_t events = closed_events_;
  for (const auto& [id, link] : links_)
    events += link.connection == nullptr ? 0 : link.port->events();
  return events;
}

std::optional<Failure> ReducerLinks::Receive(
    absl::FunctionRef<void(uint32_t id, uint32_t mbps)> take_grant) {
  for (auto& [id, link] : links_) {
    if (link.connection == nullptr) continue;
    while (const std::optional<std::string> bytes = link.connection->Receive()) {
      const std::optional<Message> message = base::Decode<Message>(*bytes);
      if (!message.has_value()) continue;
      if (const auto* grant = std::get_if<Grant>(&*message)) take_grant(id, grant->mbps);
      if (const auto* failure = std::get_if<Failure>(&*message)) {
        return Failure{.kind = metrics::ErrorKind::kMismatch,
                       .culprit = failure->culprit,
                       .message = absl::StrCat("reducer ", link.name, " ", failure->message)};
      }
    }
  }
  return std::nullopt;
}

std::string ReducerLinks::Loss(const Link& link) const {
  absl::Status status = link.connection->status();
  status.Update(link.connection->CheckProgress(std::min(timeout_ticks_, kSilenceTicks)));
  if (link.connection->silent_ticks() >= std::min(timeout_ticks_, kSilenceTicks)) {
    status.Update(absl::DeadlineExceededError("it has gone silent"));
  }
  if (status.ok()) return "";
  return absl::StrCat("rank ", name_, " lost reducer ", link.name, ": ", status.message());
}

std::vector<Unreached> ReducerLinks::Prune(Strand& strand, Salvage& salvage, bool closing) {
  std::vector<Unreached> lost;
  for (auto it = links_.begin(); it != links_.end();) {
    auto& [id, link] = *it;
    if (link.candidate) {
      ++it;
      continue;
    }
    Departure departure{id, strand.Taken(id), salvage.Loss(id)};
    const bool needed = !closing && strand.NeedsReducer(id);
    if (needed && departure.loss.empty()) departure.loss = Loss(link);
    if (needed && departure.loss.empty() && !salvage.MustLeave(id, departure.taken)) {
      ++it;
      continue;
    }
    if (!departure.loss.empty()) {
      lost.push_back({id, {metrics::FallbackReason::kUnreachable, departure.loss}});
    }
    salvage.Leave(departure, strand.LeaveReducer(id));
    Leave(link);
    it = links_.erase(it);
  }
  salvage.Announce();
  return lost;
}

void ReducerLinks::Tick() {
  for (auto& [id, link] : links_) link.ticks += static_cast<int>(link.candidate);
}

metrics::ReducerTrouble ReducerLinks::Quietest() const {
  metrics::ReducerTrouble worst;
  for (const auto& [id, link] : links_) {
    if (link.candidate || link.connection->silent_ticks() < kNotableSilenceTicks) continue;
    const metrics::ReducerTrouble trouble{link.name,
                                          link.connection->silent_ticks() * transport::kTick};
    if (trouble.WorseThan(worst)) worst = trouble;
  }
  return worst;
}

metrics::Traffic ReducerLinks::traffic() const {
  metrics::Traffic total = closed_traffic_;
  for (const auto& [id, link] : links_) {
    if (link.connection != nullptr && link.connection->channel() != nullptr)
      total += link.connection->channel()->traffic();
  }
  return total;
}

}  // namespace weft::collnet
