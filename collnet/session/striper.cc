#include "collnet/session/striper.h"

namespace weft::collnet {
namespace {

// More than a strand's window holds, and few enough that memory does not depend on a message's
// size.
constexpr int kMostOpenStripes = 64;

}  // namespace

Striper::Striper(const transport::Network& network, Backlog& backlog, Crew& crew)
    : network_(network),
      backlog_(backlog),
      crew_(crew),
      stripes_(crew.size()),
      open_stripes_(crew.size()) {
  backlog_.StripeFrom(kLeastStripedBytes);
}

bool Striper::Poll() {
  bool moved = Retire();
  while (PostOne()) moved = true;
  return moved;
}

bool Striper::PostOne() {
  Backlog::Collective* const collective = cursor_.Seek(backlog_);
  const uint64_t offset = cursor_.offset();
  if (collective == nullptr || collective->fed == offset) return false;
  const uint64_t bytes = collective->signature.bytes();
  if (!stripe_.has_value()) stripe_ = stripes_.Next(bytes, offset);
  const Stripes::Stripe stripe = *stripe_;

  std::optional<Signature> begins;
  if (posted_of_stripe_ == 0) {
    if (open_stripes_[stripe.strand] == kMostOpenStripes) return false;
    ++open_stripes_[stripe.strand];
    begins = collective->signature;
    begins->count = stripe.bytes / SizeOf(begins->type);
    NoteStripePath(*collective, crew_.UsesReducers(stripe.strand));
  }
  const Range range = backlog_.FedAt(*collective, offset, stripe.bytes - posted_of_stripe_);
  crew_.Post(stripe.strand, begins, collective->digest, range);
  const uint64_t end = offset + range.bytes;
  posted_of_stripe_ += range.bytes;
  const bool ends_stripe = posted_of_stripe_ == stripe.bytes;
  posted_.Push(
      {cursor_.sequence(), {.offset = end, .done = end == bytes}, stripe.strand, ends_stripe});
  if (ends_stripe) {
    stripe_.reset();
    posted_of_stripe_ = 0;
  }
  cursor_.Advance(*collective, range.bytes);
  return true;
}

bool Striper::Retire() {
  const size_t before = posted_.size();
  for (; !posted_.empty() && posted_.front().sequence == backlog_.oldest(); posted_.Pop()) {
    const Posted& posted = posted_.front();
    if (!crew_.TakeDone(posted.strand)) break;
    open_stripes_[posted.strand] -= static_cast<int>(posted.ends_stripe);
    backlog_.Advance(posted.after, posted.after.done ? network_.Now() : 0);
  }
  return posted_.size() != before;
}

}  // namespace weft::collnet
