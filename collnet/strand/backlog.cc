#include "collnet/strand/backlog.h"

#include "absl/strings/str_cat.h"
#include "base/shape.h"
#include "base/signature_check.h"
#include "base/status.h"
#include "collnet/wire/piece.h"

namespace weft::collnet {

absl::Status Backlog::Check(const Signature& signature) const {
  WEFT_RETURN_IF_ERROR(CheckSignature(signature, ranks_));
  if (ShapeOf(signature.kind).paired())
    return absl::InvalidArgumentError(absl::StrCat(Name(signature.kind), " is not a collective"));
  if (!empty() && !collectives_.Numbered(next() - 1).fed_all) {
    return absl::InvalidArgumentError(
        "a collective was begun before the last one had all its data");
  }
  return absl::OkStatus();
}

bool Backlog::IsStriped(const Signature& signature) const {
  if (!combines_) return signature.bytes() >= stripe_from_;
  const Shape& shape = ShapeOf(signature.kind);
  return shape.combines() && (shape.rooted() || signature.root == kNoRoot) &&
         signature.bytes() * (shape.sliced() ? ranks_ : 1) >= stripe_from_;
}

absl::Status Backlog::Begin(const Signature& signature, uint64_t salt) {
  WEFT_RETURN_IF_ERROR(Check(signature));
  last_was_striped_ = IsStriped(signature);
  collectives_.Push({.signature = signature,
                     .digest = Digest(next() + salt, signature),
                     .turned = turned_,
                     .striped = last_was_striped_,
                     .next_range = ranges_.next_number()});
  turned_ += Plan::Turn(signature);
  return absl::OkStatus();
}

void Backlog::Report(Nanos now) {
  for (; reported_ < next(); ++reported_)
    observer_.Entered(reported_, (*this)[reported_].signature, now);
}

void Backlog::Bypass(const Signature& signature, Nanos now) {
  observer_.Finished(next(), metrics::Path::kDirect, /*ok=*/true, now);
  finished_[next() % finished_.size()] = signature;
  turned_ += Plan::Turn(signature);
  collectives_.Skip();
  last_was_striped_ = false;
}

absl::Status Backlog::Feed(const Range& range, Request& request) {
  if (!failure_.ok()) return failure_;
  if (empty() || collectives_.back().fed_all) {
    return absl::InvalidArgumentError("data was fed with no collective waiting for it");
  }
  Collective& collective = collectives_.back();
  const Signature& signature = collective.signature;
  const uint64_t left = signature.bytes() - collective.fed;
  if (range.bytes != left && (range.bytes > left || range.bytes % SizeOf(signature.type) != 0)) {
    return absl::InvalidArgumentError(absl::StrCat("a range of ", range.bytes,
                                                   " bytes does not fit ", ToString(signature),
                                                   ", which has ", left, " left"));
  }
  const Shape& shape = ShapeOf(signature.kind);
  const bool both = of_host_ && shape.sliced();
  request.Reset();
  ranges_.Push({.sequence = next() - 1,
                .begin = collective.fed,
                .end = collective.fed + range.bytes,
                .in = range.in,
                .out = range.out,
                .in_stride = shape.sliced_in() || both ? range.stride : 0,
                .out_stride = shape.sliced_out() || both ? range.stride : 0,
                .request = &request});
  collective.fed += range.bytes;
  collective.fed_all = range.bytes == left;
  return absl::OkStatus();
}

std::optional<Signature> Backlog::Find(uint64_t sequence) const {
  if (sequence >= next() || sequence + finished_.size() < oldest()) return std::nullopt;
  return sequence >= oldest() ? collectives_.Numbered(sequence).signature
                              : finished_[sequence % finished_.size()];
}

bool Backlog::Uses(const transport::Allocation& allocation) const {
  for (size_t i = 0; i < ranges_.size(); ++i) {
    if (allocation.Holds(ranges_[i].in) || allocation.Holds(ranges_[i].out)) return true;
  }
  return false;
}

size_t Backlog::FirstRange(Collective& collective, const Chunk& chunk) const {
  if (chunk.bytes == 0) return 0;
  collective.next_range = std::max(collective.next_range, ranges_.first_number());
  while (ranges_.Numbered(collective.next_range).end <= chunk.offset) ++collective.next_range;
  return collective.next_range;
}

Range Backlog::FedAt(Collective& collective, uint64_t offset, uint32_t most) const {
  const Fed& fed = ranges_.Numbered(FirstRange(collective, {.offset = offset, .bytes = most}));
  const uint64_t skip = offset - fed.begin;
  return {.in = fed.in == nullptr ? nullptr : fed.in + skip,
          .out = fed.out == nullptr ? nullptr : fed.out + skip,
          .bytes = std::min<uint64_t>(most, fed.end - offset),
          .stride = std::max(fed.in_stride, fed.out_stride)};
}

void Backlog::Advance(const Cursor& cursor, Nanos now) {
  const uint64_t sequence = oldest();
  if (cursor.done) {
    observer_.Finished(sequence, collectives_.front().path, /*ok=*/true, now);
    finished_[sequence % finished_.size()] = collectives_.front().signature;
    collectives_.Pop();
  }
  while (!ranges_.empty() && ranges_.front().sequence == sequence &&
         ranges_.front().end <= cursor.offset) {
    ranges_.front().request->Complete(absl::OkStatus());
    ranges_.Pop();
  }
}

void Backlog::Fail(const absl::Status& status, Nanos now) {
  failure_.Update(status);
  Report(now);
  for (; !empty(); collectives_.Pop()) {
    observer_.Finished(oldest(), collectives_.front().path, /*ok=*/false, now);
  }
  for (; !ranges_.empty(); ranges_.Pop()) ranges_.front().request->Complete(failure_);
}

}  // namespace weft::collnet
