#include "collnet/strand/terms.h"

#include <algorithm>

#include "base/bytes.h"
#include "base/shape.h"
#include "collnet/codec/codec.h"
#include "collnet/group_options.h"

namespace weft::collnet {

size_t OwnTerms::Room(const Signature& signature, size_t chunk_bytes) const {
  // A few values are larger as int8.
  const size_t spare = signature.int8 ? sizeof(Loans) : 0;
  size_t room = 0;
  for (const Subtree subtree : placement_->TermsOf(host_, signature)) {
    room += transport::Channel::Footprint(
        MaxWireBytes(chunk_bytes * Widening(subtree, signature.type, signature.op)) + spare);
  }
  return room - transport::Channel::kPrefixBytes;
}

void OwnTerms::ForEach(const Flight& flight, Visitor visit) const {
  const Signature& signature = backlog_[flight.sequence].signature;
  const Chunk& chunk = flight.chunk;
  const uint64_t position = chunk.slice * signature.bytes() + chunk.offset;
  const uint64_t all =
      signature.bytes() * (ShapeOf(signature.kind).sliced() ? placement_->ranks() : 1);
  const std::byte* start = nullptr;
  backlog_.ForEachSegment(flight.range, chunk,
                          [&](const Backlog::Segment& segment) { start = segment.in - position; });
  const std::span<const Subtree> terms = placement_->TermsOf(host_, signature);
  for (const Subtree& subtree : terms) {
    const size_t widening = Widening(subtree, signature.type, signature.op);
    visit({.subtree = subtree,
           .chunk_bytes = chunk.bytes,
           .more = static_cast<uint8_t>(&subtree != &terms.back()),
           .int8 = static_cast<uint8_t>(signature.int8)},
          {start + position * widening, chunk.bytes * widening});
    start += all * widening;
  }
}

void OwnTerms::ForEachRounded(const Flight& flight, Visitor visit) {
  ForEach(flight, [&](const Term& term, std::span<const std::byte> data) {
    if (term.int8 == 0 || term.subtree.size > 1) return visit(term, data);
    rounded_.resize(data.size());
    RoundToInt8(flight.header.type, data, rounded_.data());
    visit(term, rounded_);
  });
}

void TermSum::Begin(const PieceHeader& header, size_t chunk_bytes) {
  header_ = header;
  chunk_bytes_ = chunk_bytes;
  values_.clear();
  senders_.clear();
  // Far more than sound chunks take. Senders could have made each buffer large in turn.
  constexpr size_t kMostScratchBytes = 32 << 20;
  if (scratch_bytes_ <= kMostScratchBytes) return;
  scratch_.clear();
  scratch_bytes_ = 0;
}

std::span<std::byte> TermSum::Scratch(size_t bytes) {
  if (scratch_.size() <= values_.size()) scratch_.resize(values_.size() + 1);
  std::vector<std::byte>& scratch = scratch_[values_.size()];
  if (scratch.size() < bytes) {
    scratch_bytes_ += bytes - scratch.size();
    scratch.resize(bytes);
  }
  return {scratch.data(), bytes};
}

bool TermSum::Add(const Piece& piece, int sender) {
  const Subtree subtree = piece.term().subtree;
  if (subtree.size < 1 || subtree.size > kMaxRanks || std::ssize(values_) == kMaxRanks)
    return false;
  std::span<const std::byte> data = piece.data;
  if (piece.coded()) {
    const DataType type = subtree.size == 1 ? header_.type : PartialType(header_.type, header_.op);
    const std::span<std::byte> decoded = Scratch(chunk_bytes_ * piece.widening(header_));
    Decoder decoder;
    if (!decoder.Open(piece.header.codec, type, data, decoded.size()) || !decoder.Read(decoded))
      return false;
    data = decoded;
  }
  senders_.emplace_back(subtree.first, sender);
  Add(subtree, data, /*copy=*/false);
  return true;
}

void TermSum::Add(Subtree subtree, std::span<const std::byte> data, bool copy) {
  if (copy) {
    const std::span<std::byte> kept = Scratch(data.size());
    base::CopyBytes(kept.data(), data);
    data = kept;
  }
  values_.push_back({subtree, data.data()});
}

std::optional<int> TermSum::Reduce(std::span<std::byte* const> outputs) {
  std::ranges::sort(values_, {}, [](const SubtreeValue& value) { return value.subtree.first; });
  int32_t next = 0;
  for (const SubtreeValue& value : values_) {
    if (value.subtree.first != next) {
      const auto found =
          std::ranges::find(senders_, value.subtree.first, &std::pair<int32_t, int>::first);
      return found != senders_.end() ? found->second : 0;
    }
    next += value.subtree.size;
  }
  if (values_.size() < 2) return 0;
  reducer_.Reduce(header_.type, header_.op, values_, outputs, chunk_bytes_ / SizeOf(header_.type));
  return std::nullopt;
}

}  // namespace weft::collnet
