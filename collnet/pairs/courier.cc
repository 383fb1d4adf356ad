#include "collnet/pairs/courier.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/signature_check.h"
#include "transport/loop/task.h"

namespace weft::collnet {

absl::Status CheckTransfers(std::span<const Transfer> transfers, int ranks) {
  if (transfers.empty()) return absl::InvalidArgumentError("an exchange has no transfers");
  for (const Transfer& transfer : transfers) {
    Signature signature = transfer.signature;
    if (!transfer.sends() && signature.root == kNoRoot) signature.root = 0;
    WEFT_RETURN_IF_ERROR(CheckSignature(signature, ranks));
    if (!ShapeOf(signature.kind).paired() || transfer.tag < Transfer::kAlltoallvTag)
      return absl::InvalidArgumentError(
          absl::StrCat(ToString(signature), " with tag ", transfer.tag, " is no transfer"));
  }
  return absl::OkStatus();
}

Courier::Courier(Parts parts)
    : parts_(std::move(parts)), choice_(parts_.encodes, parts_.network.slack()) {}

void Courier::Raise(const std::optional<Failure>& failure) {
  if (!failure_.has_value()) failure_ = failure;
}

Courier::Peer& Courier::Reach(int rank) {
  auto found = peers_.find(rank);
  if (found == peers_.end())
    found =
        peers_.emplace(rank, Peer{Pair(parts_.rank, rank, parts_.geometry, *this, choice_)}).first;
  Peer& peer = found->second;
  if (rank == parts_.rank || std::exchange(peer.knocked, true)) return peer;
  if (links_ == nullptr) {
    absl::StatusOr<std::unique_ptr<SideLinks>> links =
        SideLinks::Open(parts_.network, parts_.port, parts_.ranks, parts_.geometry);
    if (!links.ok()) {
      Raise(Failure{links.status().code(), metrics::ErrorKind::kLocal, parts_.rank,
                    absl::StrCat("rank ", parts_.rank, " failed: ", links.status().message())});
      return peer;
    }
    links_ = *std::move(links);
  }
  parts_.knock(rank, {links_->handle()});
  return peer;
}

void Courier::OnKnock(int rank, const Knock& knock) {
  Peer& peer = Reach(rank);
  if (links_ != nullptr && peer.connection == nullptr)
    peer.connection = &links_->Link(rank, rank, knock.handle, parts_.rank);
}

void Courier::OnGoodbye(int rank) {
  departed_.push_back(rank);
  if (links_ != nullptr) links_->OnGoodbye(rank);
}

void Courier::Post(std::span<const Transfer> transfers, Request& request) {
  request.Reset();
  const auto batch = std::make_shared<Batch>(Batch{&request, transfers.size()});
  const Nanos now = parts_.network.Now();
  if (idle()) choice_.slack().ForgetPause();
  for (const Transfer& transfer : transfers) {
    const Posted posted{transfer, posted_++};
    unfinished_[posted.number] = {batch, transfer, now};
    if (transfer.signature.root == kNoRoot) {
      PostFromAny(posted);
      continue;
    }
    Pair& pair = Reach(transfer.signature.root).pair;
    transfer.sends() ? pair.Send(posted) : pair.Receive(posted);
  }
}

// The search starts after the last sender, so that none is starved.
void Courier::PostFromAny(const Posted& receive) {
  auto it = peers_.upper_bound(last_sender_);
  for (size_t tried = 0; tried < peers_.size(); ++tried, ++it) {
    if (it == peers_.end()) it = peers_.begin();
    if (!it->second.pair.HasOffer(receive.transfer.tag)) continue;
    last_sender_ = it->first;
    return it->second.pair.Receive(receive);
  }
  from_any_.push_back(receive);
}

std::optional<Posted> Courier::TakeReceiveFromAny(int32_t tag, uint64_t before) {
  const auto found =
      std::ranges::find(from_any_, tag, [](const Posted& posted) { return posted.transfer.tag; });
  if (found == from_any_.end() || found->number >= before) return std::nullopt;
  const Posted receive = *found;
  from_any_.erase(found);
  return receive;
}

void Courier::Announce(Unfinished& unfinished, Nanos since) {
  if (unfinished.transfer.tag < 0 || unfinished.sequence.has_value()) return;
  unfinished.sequence = observed_++;
  observer_->Entered(*unfinished.sequence, unfinished.transfer.signature, since);
}

void Courier::Conclude(Unfinished& unfinished, bool ok) {
  Announce(unfinished, unfinished.posted_at);
  if (unfinished.sequence.has_value())
    observer_->Finished(*unfinished.sequence, metrics::Path::kDirect, ok, parts_.network.Now());
}

void Courier::OnFinished(const Posted& posted) {
  Unfinished finished = std::move(unfinished_.extract(posted.number).mapped());
  Conclude(finished, /*ok=*/true);
  if (--finished.batch->left == 0) finished.batch->request->Complete(absl::OkStatus());
}

bool Courier::Uses(const transport::Allocation& allocation) const {
  return std::ranges::any_of(
      unfinished_, [&](const auto& item) { return allocation.Holds(item.second.transfer.data); });
}

bool Courier::Poll() {
  bool moved = false;
  for (auto& [rank, peer] : peers_) {
    if (peer.connection != nullptr && peer.connection->channel() != nullptr)
      moved |= peer.pair.Poll(*peer.connection->channel());
    if (peer.pair.failure().has_value()) Raise(peer.pair.failure());
  }
  if (!moved && !idle()) moved = BreakCycle(/*patient=*/true);
  moves_ += static_cast<uint64_t>(moved);
  if (!moved && !idle() && !departed_.empty()) CheckDepartures();
  return moved;
}

// Ranks that each send to the next before they receive wait in a ring, which no pair can see. One
// message for all peers is enough to end that, unless it was not the ring's.
bool Courier::BreakCycle(bool patient) {
  const auto pairs = peers_ | std::views::values | std::views::transform(&Peer::pair);
  return std::ranges::any_of(pairs, &Pair::unanswered) &&
         !(patient && std::ranges::any_of(pairs, &Pair::absorbing)) &&
         std::ranges::any_of(pairs, &Pair::Absorb);
}

// A rank says goodbye once the others have all that it sent, and nothing more of that could be
// used.
void Courier::CheckDepartures() {
  const auto raise = [&](int rank, std::string_view who, const Transfer& transfer) {
    const std::string call =
        transfer.tag < 0 ? "alltoallv"
                         : absl::StrCat(ToString(transfer.signature), " with tag ", transfer.tag);
    Raise(Failure{
        absl::StatusCode::kUnavailable, metrics::ErrorKind::kPeerLost, rank,
        absl::StrCat(who, " left without doing its side of rank ", parts_.rank, "'s ", call)});
  };
  for (const int rank : departed_) {
    const auto found = peers_.find(rank);
    if (found == peers_.end()) continue;
    if (const Transfer* transfer = found->second.pair.Waiting())
      raise(rank, absl::StrCat("rank ", rank), *transfer);
  }
  if (!from_any_.empty() && std::ssize(departed_) == parts_.ranks - 1)
    raise(departed_.back(), "every other rank has", from_any_.front().transfer);
}

void Courier::Tick(int timeout_ticks) {
  if (links_ != nullptr) Raise(links_->Tick(parts_.rank, timeout_ticks));
  stalled_ticks_ =
      std::exchange(moves_at_tick_, moves_) == moves_ && !idle() ? stalled_ticks_ + 1 : 0;
  if (stalled_ticks_ >= transport::Ticks(kSecond)) BreakCycle(/*patient=*/false);
  const Nanos last_tick = parts_.network.Now() - transport::kTick;
  for (auto& [number, unfinished] : unfinished_) {
    if (unfinished.batch->request->awaited())
      Announce(unfinished, std::max(unfinished.posted_at, last_tick));
  }
  Report();
}

void Courier::Report() {
  observer_->Beat(parts_.network.Now());
  observer_->Progress(moves_);
  if (observer_ != &ignorer_) observer_->AddCodecBytes(choice_.TakeBytes());
  if (links_ != nullptr) links_->Report(*observer_);
}

bool Courier::Drain() {
  const bool settled = std::ranges::all_of(peers_, [&](const auto& item) {
    return item.second.pair.settled() ||
           std::ranges::find(departed_, item.first) != departed_.end();
  });
  return settled && (links_ == nullptr || links_->Drain());
}

void Courier::End(const absl::Status& status) {
  Report();
  for (auto& [number, unfinished] : std::exchange(unfinished_, {})) {
    Conclude(unfinished, /*ok=*/false);
    if (Request* request = std::exchange(unfinished.batch->request, nullptr))
      request->Complete(status);
  }
}

}  // namespace weft::collnet
