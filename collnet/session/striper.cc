#include "collnet/session/striper.h"

#include <algorithm>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "base/log.h"
#include "base/shape.h"

namespace weft::collnet {
namespace {

// More than a strand's window holds, and few enough that memory does not depend on a message's
// size.
constexpr int kMostOpenStripes = 64;

}  // namespace

Striper::Striper(const std::vector<std::shared_ptr<StrandLoop>>& loops, transport::PortOptions port,
                 Nanos peer_timeout, const transport::Network& network, Backlog& backlog,
                 StrandObservers& observers)
    : network_(network), backlog_(backlog), observers_(observers) {
  port.rail_sharers = static_cast<int>(loops.size());
  for (const std::shared_ptr<StrandLoop>& loop : loops) {
    absl::StatusOr<std::unique_ptr<BulkStrand>> strand =
        BulkStrand::Listen(loop, port, peer_timeout, events_);
    if (!strand.ok()) {
      base::LogWarning(absl::StrCat("going on with fewer strands: ", strand.status().message()));
      break;
    }
    strands_.push_back({*std::move(strand)});
  }
}

std::vector<std::string> Striper::handles() const {
  std::vector<std::string> handles;
  for (const Dealt& dealt : strands_) handles.push_back(dealt.strand->handle());
  return handles;
}

void Striper::Connect(int strands, const Mesh& mesh, const GroupOptions& options,
                      RingSizes ring_sizes) {
  strands_.resize(strands);
  stripes_.emplace(strands);
  backlog_.StripeFrom(kLeastStripedBytes);
  std::vector<ReducerNews> news = Share(options.reducers);
  for (int index = 0; index < strands; ++index) {
    strands_[index].strand->Connect({.rank = mesh.rank(),
                                     .members = mesh.StrandMembers(index),
                                     .reducers = std::move(news[index]),
                                     .require_reducers = options.require_reducers && index == 0,
                                     .compression = options.compression,
                                     .observer = &observers_.Of(index),
                                     .bulk = BulkPlace{index, strands}},
                                    ring_sizes);
  }
}

// A reducer that was asked for a shard for each strand sends them together, so each strand gets
// one.
std::vector<ReducerNews> Striper::Share(ReducerNews news) {
  std::vector<ReducerNews> shares(strands_.size());
  shares[0].refusals = std::move(news.refusals);
  for (ReducerOffer& offer : news.offers)
    shares[shards_shared_++ % shares.size()].offers.push_back(std::move(offer));
  return shares;
}

void Striper::OfferReducers(ReducerNews news) {
  const std::vector<ReducerNews> shares = Share(std::move(news));
  for (size_t index = 0; index < shares.size(); ++index) {
    if (!shares[index].empty()) strands_[index].strand->OfferReducers(shares[index]);
  }
}

void Striper::DismissReducers() {
  for (const Dealt& dealt : strands_) dealt.strand->DismissReducers();
}

bool Striper::Poll() {
  if (!started()) return false;
  const std::vector<BulkEvent>& events = events_.Take();
  for (const BulkEvent& event : events) Handle(event);
  bool moved = Retire() || !events.empty();
  while (PostOne()) moved = true;
  return moved;
}

void Striper::Handle(const BulkEvent& event) {
  Dealt& dealt = strands_[event.strand];
  switch (event.kind) {
    case BulkEvent::Kind::kConnected:
      ++connected_;
      observers_.Flush();
      break;
    case BulkEvent::Kind::kRangeDone:
      ++dealt.ranges_done;
      break;
    case BulkEvent::Kind::kDrained:
      ++*drained_;
      break;
    case BulkEvent::Kind::kFailed:
      if (!failure_.has_value()) failure_ = dealt.strand->failure();
      break;
  }
}

bool Striper::PostOne() {
  posting_ = backlog_.FirstFrom(posting_, /*striped=*/true);
  if (posting_ == backlog_.next()) return false;
  Backlog::Collective& collective = backlog_[posting_];
  if (collective.fed == offset_) return false;
  const uint64_t bytes = collective.signature.bytes();
  if (!stripe_.has_value()) stripe_ = stripes_->Next(bytes, offset_);
  const Stripes::Stripe stripe = *stripe_;
  Dealt& dealt = strands_[stripe.strand];

  std::optional<Signature> begins;
  if (posted_of_stripe_ == 0) {
    if (dealt.open_stripes == kMostOpenStripes) return false;
    ++dealt.open_stripes;
    begins = collective.signature;
    begins->count = stripe.bytes / SizeOf(begins->type);
    const bool reducers = ShapeOf(begins->kind).owners == Shape::Owners::kWheel &&
                          observers_.UsesReducers(stripe.strand);
    collective.path =
        std::max(collective.path, reducers ? metrics::Path::kReducers : metrics::Path::kRanks);
  }
  const Range range = backlog_.FedAt(collective, offset_, stripe.bytes - posted_of_stripe_);
  dealt.strand->Post(begins, collective.digest, range);
  offset_ += range.bytes;
  posted_of_stripe_ += range.bytes;
  const bool ends_stripe = posted_of_stripe_ == stripe.bytes;
  posted_.Push(
      {posting_, {.offset = offset_, .done = offset_ == bytes}, stripe.strand, ends_stripe});
  if (ends_stripe) {
    stripe_.reset();
    posted_of_stripe_ = 0;
  }
  if (offset_ == bytes) {
    offset_ = 0;
    ++posting_;
  }
  return true;
}

bool Striper::Retire() {
  const size_t before = posted_.size();
  for (; !posted_.empty() && posted_.front().sequence == backlog_.oldest(); posted_.Pop()) {
    const Posted& posted = posted_.front();
    Dealt& dealt = strands_[posted.strand];
    if (dealt.ranges_done == 0) break;
    --dealt.ranges_done;
    dealt.open_stripes -= static_cast<int>(posted.ends_stripe);
    backlog_.Advance(posted.after, posted.after.done ? network_.Now() : 0);
  }
  return posted_.size() != before;
}

bool Striper::Drain() {
  if (!drained_.has_value()) {
    drained_ = 0;
    for (const Dealt& dealt : strands_) dealt.strand->Drain();
  }
  return *drained_ == strands_.size();
}

void Striper::Fail(const Failure& failure) {
  for (const Dealt& dealt : strands_) dealt.strand->Fail(failure);
}

void Striper::Close() {
  for (const Dealt& dealt : strands_) dealt.strand->Close();
}

}  // namespace weft::collnet
