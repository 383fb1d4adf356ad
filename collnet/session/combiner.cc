#include "collnet/session/combiner.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "collnet/codec/codec.h"
#include "collnet/kernels/reduce.h"
#include "collnet/plan/budget.h"
#include "collnet/plan/ring_sizes.h"
#include "collnet/wire/piece.h"

namespace weft::collnet {
namespace {

constexpr size_t kMostOpenStripes = 256;

int SlicesAcross(const Signature& signature, const Placement& placement) {
  return ShapeOf(signature.kind).sliced() ? placement.ranks() : 1;
}

}  // namespace

Combiner::Combiner(Parts parts)
    : parts_(std::move(parts)),
      host_(parts_.placement.HostOf(parts_.rank)),
      dealer_(parts_.strands),
      own_part_(parts_.piece_bytes),
      inputs_(parts_.connections.size()) {
  for (const int rank : parts_.placement.RanksOf(host_))
    neighbours_.push_back({rank, parts_.connections[neighbours_.size()]});
  parts_.backlog.CombineFrom(kLeastCombinedBytes);
}

bool Combiner::connected() const {
  return std::ranges::all_of(parts_.connections, [](const transport::Connection* connection) {
    return connection == nullptr || connection->channel() != nullptr;
  });
}

Slices Combiner::SlicesAt(const Stripe& stripe, int rank) const {
  return SlicesOf(SignatureOf(stripe), rank, parts_.placement.ranks());
}

uint32_t Combiner::CountParts(const Stripe& stripe, uint32_t slices) const {
  return std::max(1U, slices * ((stripe.bytes - 1) / parts_.piece_bytes + 1));
}

Combiner::Part Combiner::PartOf(const Stripe& stripe, uint32_t slices, uint32_t index) const {
  if (slices == 0) return {};
  const uint32_t each = CountParts(stripe, 1);
  const uint32_t offset = index % each * parts_.piece_bytes;
  return {index / each, offset, std::min(parts_.piece_bytes, stripe.bytes - offset)};
}

size_t Combiner::Position(const Stripe& stripe, int rank, uint32_t slices, const Part& part) const {
  const bool own_slice = slices == 1 && ShapeOf(SignatureOf(stripe).kind).sliced();
  return size_t{own_slice ? rank : part.slice} * stripe.bytes + part.offset;
}

bool Combiner::Pass(Line& line, const Stripe& stripe, uint32_t slices) {
  ++moves_;
  if (++line.piece < CountParts(stripe, slices)) return false;
  line.piece = 0;
  line.stripes.Pop();
  return true;
}

void Combiner::Read(const Stripe& stripe, const Part& part, std::byte* to) const {
  const Chunk chunk{.offset = stripe.offset + part.offset,
                    .bytes = part.bytes,
                    .slice = static_cast<int32_t>(part.slice)};
  parts_.backlog.ForEachSegment(stripe.range, chunk, [&](const Backlog::Segment& segment) {
    std::memcpy(to + segment.offset, segment.in, segment.bytes);
  });
  const Signature& signature = SignatureOf(stripe);
  if (!signature.int8) return;
  // An input that travels as it is gets its rounding from the strand.
  for (const Subtree term : parts_.placement.TermsOf(host_, signature)) {
    if (term.size > 1 && parts_.rank >= term.first && parts_.rank < term.first + term.size)
      RoundToInt8(signature.type, {to, part.bytes}, to);
  }
}

void Combiner::Write(const Stripe& stripe, const Part& part, const std::byte* from) const {
  const Chunk chunk{.offset = stripe.offset + part.offset,
                    .bytes = part.bytes,
                    .slice = static_cast<int32_t>(part.slice)};
  const Stores stores = StoresFor(SignatureOf(stripe).bytes());
  parts_.backlog.ForEachSegment(stripe.range, chunk, [&](const Backlog::Segment& segment) {
    Copy(segment.out, from + segment.offset, segment.bytes, stores);
  });
}

// A record of another call stays where it is, and the session's probes name the disagreement.
std::optional<const std::byte*> Combiner::Peek(const Neighbour& from, int stream, uint64_t number,
                                               const Part& part) const {
  const PieceHeader expected{.chunk = number,
                             .digest = parts_.backlog[stripes_.Numbered(number).sequence].digest};
  Piece piece;
  if (!piece.Read(from.connection->channel()->Peek(stream)) || piece.coded() || piece.lends() ||
      !piece.Is(stream, expected, part.bytes)) {
    return std::nullopt;
  }
  return piece.data.data();
}

bool Combiner::Send(const Neighbour& to, int stream, uint64_t number, const Part& part, auto fill) {
  const PieceHeader header{.chunk = number,
                           .digest = parts_.backlog[stripes_.Numbered(number).sequence].digest};
  transport::Channel& channel = *to.connection->channel();
  std::byte* const record = channel.Reserve(stream, WireBytes(stream, header, part.bytes));
  if (record == nullptr) return false;
  std::byte* const data = WriteHeader(record, header);
  if (part.bytes > 0) fill(data);
  channel.Commit(stream, WireBytes(stream, header, part.bytes));
  return true;
}

bool Combiner::Poll() {
  if (parts_.backlog.empty()) return false;
  bool moved = TakeResults();
  while (Cut()) moved = true;
  for (Neighbour& neighbour : neighbours_) moved |= SendUp(neighbour);
  moved |= Combine();
  for (Neighbour& neighbour : neighbours_) {
    moved |= Deliver(neighbour);
    moved |= TakeDown(neighbour);
    if (neighbour.connection != nullptr) neighbour.connection->channel()->Flush();
  }
  return Retire() || moved;
}

bool Combiner::Cut() {
  Backlog& backlog = parts_.backlog;
  Backlog::Collective* const collective = cursor_.Seek(backlog);
  if (collective == nullptr || stripes_.size() == kMostOpenStripes) return false;
  const Signature& signature = collective->signature;
  const uint64_t offset = cursor_.offset();
  if (!next_.has_value())
    next_ =
        dealer_.NextCombined(signature.bytes(), offset, SlicesAcross(signature, parts_.placement));
  if (collective->fed < offset + next_->bytes) return false;

  const uint64_t number = stripes_.next_number();
  Neighbour& carrier = neighbours_[next_->strand % neighbours_.size()];
  const bool carries = carrier.rank == parts_.rank;
  stripes_.Push(
      {.sequence = cursor_.sequence(),
       .offset = offset,
       .bytes = next_->bytes,
       .range = backlog.FirstRange(*collective, {.offset = offset, .bytes = next_->bytes}),
       .strand = next_->strand,
       .waits = carries ? static_cast<int>(neighbours_.size()) : 1});
  (carries ? combining_ : carrier.up).stripes.Push(number);
  NoteStripePath(*collective, parts_.crew.size() > 0 && parts_.crew.UsesReducers(0));
  cursor_.Advance(*collective, std::exchange(next_, std::nullopt)->bytes);
  return true;
}

// These four stages move one piece's worth a turn, so that the link is never left waiting for long.
bool Combiner::SendUp(Neighbour& carrier) {
  size_t spent = 0;
  while (spent < parts_.piece_bytes && !carrier.up.stripes.empty()) {
    const uint64_t number = carrier.up.stripes.front();
    const Stripe& stripe = stripes_.Numbered(number);
    const uint32_t slices = SlicesAt(stripe, parts_.rank).in;
    const Part part = PartOf(stripe, slices, carrier.up.piece);
    if (!Send(carrier, kContributions, number, part,
              [&](std::byte* to) { Read(stripe, part, to); }))
      break;
    spent += part.bytes + sizeof(PieceHeader);
    if (Pass(carrier.up, stripe, slices)) carrier.down.stripes.Push(number);
  }
  if (spent > 0) carrier.connection->channel()->Flush();
  return spent > 0;
}

bool Combiner::Stage(Stripe& stripe) {
  if (!stripe.staging.empty()) return true;
  const Signature& signature = SignatureOf(stripe);
  const size_t all = size_t{stripe.bytes} * SlicesAcross(signature, parts_.placement);
  stripe.out_offset = 0;
  if (ShapeOf(signature.kind).reduces()) {
    for (const Subtree term : parts_.placement.TermsOf(host_, signature))
      stripe.out_offset += all * Widening(term, signature.type, signature.op);
  }
  const size_t bytes = stripe.out_offset + all;
  const size_t limit = StagingBytes(parts_.crew.size());
  if (staged_bytes_ > 0 && staged_bytes_ + bytes > std::max(limit, 2 * bytes)) return false;
  if (!spare_staging_.empty()) {
    stripe.staging = std::move(spare_staging_.back());
    spare_staging_.pop_back();
    spare_bytes_ -= stripe.staging.size();
  }
  if (stripe.staging.size() < bytes) stripe.staging = std::vector<std::byte>(bytes);
  staged_bytes_ += stripe.staging.size();
  return true;
}

void Combiner::Unstage(Stripe& stripe) {
  std::vector<std::byte> staging = std::exchange(stripe.staging, {});
  staged_bytes_ -= staging.size();
  if (spare_bytes_ > 0 && staged_bytes_ + spare_bytes_ > StagingBytes(parts_.crew.size())) return;
  spare_bytes_ += staging.size();
  spare_staging_.push_back(std::move(staging));
}

bool Combiner::Combine() {
  size_t spent = 0;
  while (spent < parts_.piece_bytes && !combining_.stripes.empty()) {
    const uint64_t number = combining_.stripes.front();
    Stripe& stripe = stripes_.Numbered(number);
    uint32_t most = 0;
    for (size_t index = 0; index < neighbours_.size(); ++index) {
      const Neighbour& from = neighbours_[index];
      const uint32_t slices = SlicesAt(stripe, from.rank).in;
      most = std::max(most, slices);
      inputs_[index] = nullptr;
      if (combining_.piece >= CountParts(stripe, slices)) continue;
      const std::optional<const std::byte*> data =
          from.connection == nullptr
              ? own_part_.data()
              : Peek(from, kContributions, number, PartOf(stripe, slices, combining_.piece));
      if (!data.has_value()) {
        // While this rank's strands have stripes under way, nothing is lost by waiting.
        Blame(across_.empty() ? from.rank : -1);
        return spent > 0;
      }
      inputs_[index] = *data;
    }
    Blame(-1);
    if (!Stage(stripe)) break;
    const Part part = PartOf(stripe, most, combining_.piece);
    CombinePart(stripe, part);
    spent += part.bytes + sizeof(PieceHeader);
    for (size_t index = 0; index < neighbours_.size(); ++index) {
      if (inputs_[index] == nullptr || neighbours_[index].connection == nullptr) continue;
      transport::Channel& channel = *neighbours_[index].connection->channel();
      channel.Release(kContributions, channel.Skip(kContributions));
    }
    if (!Pass(combining_, stripe, most)) continue;
    Signature across = SignatureOf(stripe);
    across.count = stripe.bytes / SizeOf(across.type);
    parts_.crew.Post(
        parts_.crew.SlotOf(stripe.strand), across, parts_.backlog[stripe.sequence].digest,
        {stripe.staging.data(), &stripe.staging[stripe.out_offset], stripe.bytes, stripe.bytes});
    across_.Push(number);
  }
  return spent > 0;
}

void Combiner::CombinePart(Stripe& stripe, const Part& part) {
  const Signature& signature = SignatureOf(stripe);
  if (!ShapeOf(signature.kind).reduces()) {
    for (size_t index = 0; index < neighbours_.size(); ++index) {
      const int rank = neighbours_[index].rank;
      const uint32_t slices = SlicesAt(stripe, rank).in;
      if (slices == 0) continue;
      std::byte* const to = &stripe.staging[Position(stripe, rank, slices, part)];
      rank == parts_.rank ? Read(stripe, part, to)
                          : Copy(to, inputs_[index], part.bytes, Stores::kCached);
    }
    return;
  }
  Read(stripe, part, own_part_.data());
  const size_t position = size_t{part.slice} * stripe.bytes + part.offset;
  const size_t all = size_t{stripe.bytes} * SlicesAcross(signature, parts_.placement);
  std::byte* start = stripe.staging.data();
  std::span<const std::byte* const> inputs = inputs_;
  for (const Subtree term : parts_.placement.TermsOf(host_, signature)) {
    const size_t widening = Widening(term, signature.type, signature.op);
    std::byte* const to = start + position * widening;
    term.size == 1 ? Copy(to, inputs[0], part.bytes, Stores::kCached)
                   : ReduceToPartial(signature.type, signature.op, inputs.first(term.size), to,
                                     part.bytes / SizeOf(signature.type));
    inputs = inputs.subspan(term.size);
    start += all * widening;
  }
}

bool Combiner::TakeResults() {
  const size_t before = across_.size();
  for (; !across_.empty() &&
         parts_.crew.TakeDone(parts_.crew.SlotOf(stripes_.Numbered(across_.front()).strand));
       across_.Pop()) {
    for (Neighbour& neighbour : neighbours_) neighbour.deliver.stripes.Push(across_.front());
  }
  return across_.size() != before;
}

bool Combiner::Deliver(Neighbour& to) {
  size_t spent = 0;
  while (spent < parts_.piece_bytes && !to.deliver.stripes.empty()) {
    const uint64_t number = to.deliver.stripes.front();
    Stripe& stripe = stripes_.Numbered(number);
    const uint32_t slices = SlicesAt(stripe, to.rank).out;
    const Part part = PartOf(stripe, slices, to.deliver.piece);
    const std::byte* const from =
        &stripe.staging[stripe.out_offset + Position(stripe, to.rank, slices, part)];
    if (to.connection == nullptr) {
      Write(stripe, part, from);
    } else if (!Send(to, kResults, number, part,
                     [&](std::byte* data) { std::memcpy(data, from, part.bytes); })) {
      break;
    }
    spent += part.bytes + sizeof(PieceHeader);
    if (Pass(to.deliver, stripe, slices) && --stripe.waits == 0) Unstage(stripe);
  }
  return spent > 0;
}

bool Combiner::TakeDown(Neighbour& carrier) {
  size_t spent = 0;
  while (spent < parts_.piece_bytes && !carrier.down.stripes.empty()) {
    const uint64_t number = carrier.down.stripes.front();
    Stripe& stripe = stripes_.Numbered(number);
    const uint32_t slices = SlicesAt(stripe, parts_.rank).out;
    const Part part = PartOf(stripe, slices, carrier.down.piece);
    const std::optional<const std::byte*> data = Peek(carrier, kResults, number, part);
    if (!data.has_value()) break;
    Write(stripe, part, *data);
    transport::Channel& channel = *carrier.connection->channel();
    channel.Release(kResults, channel.Skip(kResults));
    spent += part.bytes + sizeof(PieceHeader);
    if (Pass(carrier.down, stripe, slices)) --stripe.waits;
  }
  return spent > 0;
}

bool Combiner::Retire() {
  Backlog& backlog = parts_.backlog;
  const size_t before = stripes_.size();
  for (; !stripes_.empty() && stripes_.front().waits == 0 &&
         stripes_.front().sequence == backlog.oldest();
       stripes_.Pop()) {
    const Stripe& stripe = stripes_.front();
    const uint64_t end = stripe.offset + stripe.bytes;
    const bool done = end == SignatureOf(stripe).bytes();
    backlog.Advance({.offset = end, .done = done}, done ? parts_.network.Now() : 0);
  }
  return stripes_.size() != before;
}

void Combiner::Blame(int rank) {
  if (rank == awaited_) return;
  const Nanos now = parts_.network.Now();
  if (awaited_ >= 0) parts_.observer.WaitedFor(awaited_, now - awaited_since_);
  awaited_ = rank;
  awaited_since_ = now;
}

void Combiner::Tick() {
  parts_.observer.Progress(moves_);
  const int awaited = awaited_;
  Blame(-1);
  Blame(awaited);
}

}  // namespace weft::collnet
