#include "collnet/strand/strand.h"

#include <cstddef>
#include <utility>

#include "base/shape.h"

namespace weft::collnet {
namespace {

constexpr int kPollsPerClockRead = 16;
// Less than this is the tail of a call, or a small one, where a wake-up would show.
constexpr uint64_t kStreamingBytes = 1 << 20;
constexpr uint32_t kStreamingChunkBytes = 32 << 10;
// More than NCCL keeps unfinished, since its calls wait for each other.
constexpr uint64_t kBatchingStripes = 9;

}  // namespace

Strand::Strand(const Parts& parts)
    : port_(parts.port),
      backlog_(parts.backlog),
      salvage_(parts.salvage),
      network_(parts.network),
      observer_(parts.observer),
      schedule_(static_cast<int>(parts.channels.size()), parts.ring_sizes, parts.placement,
                observer_),
      remotes_(parts.rank, parts.channels),
      lender_(parts.heap, backlog_, remotes_, flights_),
      bulletin_(parts.bulletin, parts.ring_sizes.max_chunk()),
      choice_(parts.encodes, parts.network.slack()),
      coder_(backlog_),
      terms_(parts.placement, parts.rank, backlog_),
      issuer_({parts.ring_sizes, network_, backlog_, schedule_, remotes_, flights_, lender_,
               window_, coder_, choice_, terms_, bulletin_}),
      owner_(parts.channels, choice_),
      blame_(remotes_, flights_, owner_, observer_),
      meter_(remotes_.ranks()),
      collector_({backlog_, remotes_, flights_, blame_, meter_, coder_, parts.network}),
      rescuer_({backlog_, flights_, remotes_, collector_, coder_, parts.salvage, terms_}),
      shortcut_(parts.rank, parts.channels) {
  if (parts.bulletin != nullptr) owner_.Use(bulletin_);
}

std::optional<Nanos> Strand::TryShortcut(const Signature& signature, const Range& whole,
                                         const Patience& patience) {
  if (!schedule_.plan().IsSmall(whole.bytes) || !schedule_.Allows(flights_.issued()) ||
      schedule_.changing() || !backlog_.MayBypass(signature) ||
      ShapeOf(signature.kind).owners != Shape::Owners::kWheel ||
      !shortcut_.Send(issuer_.NextHeader(signature, Digest(backlog_.next(), signature)),
                      {whole.in, whole.bytes})) {
    return std::nullopt;
  }
  const Nanos start = network_.Now();
  backlog_.Announce(signature, start);
  // A few polls old at most. Reading the clock again would delay the next call's data.
  Nanos now = start;
  int awaited = kNobody;
  for (int polls = 0; !shortcut_.Gather(); ++polls) {
    awaited = shortcut_.missing();
    if (patience.step_aside.has_value()) (*patience.step_aside)();
    const bool timed =
        patience.step_aside.has_value() || polls % kPollsPerClockRead == kPollsPerClockRead - 1;
    if (timed) now = network_.Now();
    if (timed && now - start >= patience.span) {
      issuer_.NoteSentAhead();
      blame_.BeginWait(start, awaited);
      return std::nullopt;
    }
    port_.Poll();
  }
  shortcut_.Finish(whole.out);
  choice_.bytes().AddRaw(metrics::RawReason::kSmall, whole.bytes * (remotes_.ranks() - 1));

  flights_.chunks.Skip();
  ++flights_.moves;
  if (awaited != kNobody) observer_.WaitedFor(awaited, now - start);
  backlog_.Bypass(signature, now);
  return now;
}

bool Strand::Poll() {
  if (backlog_.empty()) return false;
  bool moved = issuer_.Issue();
  if (moved) remotes_.Flush();
  if (backlog_.has_unreported()) backlog_.Report(network_.Now());
  const uint64_t moves = flights_.moves;
  moved |= Own();
  moved |= collector_.Collect(schedule_.bytes_per_turn());
  moved |= rescuer_.Rescue();
  moved |= lender_.Reclaim();
  if (moved) remotes_.Flush();
  moved |= Retire();
  if (flights_.moves != moves && blame_.waiting()) blame_.EndWait(network_.Now());
  if (!moved && !blame_.waiting()) blame_.BeginWait(network_.Now(), blame_.Blocker());
  return moved;
}

// Calls that are cut into stripes come in streams, so a pause between two is part of one.
transport::Pace Strand::pace() const {
  using transport::Pace;
  if (flights_.issued() == 0 || (backlog_.last_was_striped() && flights_.chunks.empty()))
    return Pace::kIndifferent;
  const bool streaming = epoch().strands > 0
                             ? issuer_.last_chunk_bytes() >= kStreamingChunkBytes
                             : !epoch().one_host && issuer_.unissued_bytes() >= kStreamingBytes;
  if (!streaming) return Pace::kUrgent;
  const bool deep = epoch().strands > 0 && backlog_.next() - backlog_.oldest() >= kBatchingStripes;
  return deep ? Pace::kBatching : Pace::kStreaming;
}

bool Strand::Own() {
  size_t spent = 0;
  while (spent < schedule_.bytes_per_turn() && !flights_.owned.empty()) {
    Flight& flight = flights_.chunks.Numbered(flights_.owned.front());
    const Chunk& chunk = flight.chunk;
    const bool lent = chunk.contributor == remotes_.rank() && !chunk.scattered &&
                      epoch().one_host && lender_.LendToAll(flight);
    if (lent)
      choice_.bytes().AddRaw(metrics::RawReason::kSharedMemory,
                             uint64_t{chunk.bytes} * (remotes_.ranks() - 1));
    if (!lent && !Sum(flight)) break;
    flights_.Serve(flight);
    spent += Cost(chunk);
    flights_.owned.Pop();
  }
  return spent > 0;
}

bool Strand::Sum(Flight& flight) {
  const Chunk& chunk = flight.chunk;
  if (!owner_.Gather(flight.header, chunk)) return false;
  const int rank = remotes_.rank();
  const bool keeps =
      chunk.contributor != rank && (chunk.recipient == kEveryone || chunk.recipient == rank);
  // An owner's own part is rounded like anyone's, or the bits would depend on who owns it.
  const std::byte* rounded = nullptr;
  if (flight.header.has_term != 0) {
    terms_.ForEachRounded(flight, [&](const Term& term, std::span<const std::byte> data) {
      owner_.terms().Add(term.subtree, data, /*copy=*/flight.int8() && term.subtree.size == 1);
    });
  } else if (flight.int8()) {
    rounded = coder_.Rounded(flight).data();
  }
  backlog_.ForEachSegment(flight.range, chunk, [&](const Backlog::Segment& segment) {
    if (chunk.apart) return owner_.Spread(segment, flight.stores);
    owner_.Reduce(segment.offset, segment.bytes,
                  rounded != nullptr ? rounded + segment.offset : segment.in,
                  keeps ? segment.out : nullptr, flight.stores);
  });
  if (!owner_.Finish()) return false;
  if (owner_.rounds()) coder_.Decode(Codec::kInt8, owner_.payload(), flight);
  flight.result_bytes = owner_.payload().empty() ? chunk.bytes : owner_.payload().size();
  return true;
}

// Collectives finish in order, so a chunk also waits for the striped ones before it.
bool Strand::Retire() {
  Nanos now = 0;
  const uint64_t before = flights_.moves;
  base::Queue<Flight>& chunks = flights_.chunks;
  for (;
       !chunks.empty() && chunks.front().waits == 0 && chunks.front().sequence == backlog_.oldest();
       chunks.Pop()) {
    const Flight& flight = chunks.front();
    if (flight.after.done && now == 0) {
      now = network_.Now();
      blame_.EndWait(now);
    }
    ++flights_.moves;
    if (flight.issued_at != 0) meter_.Retired(flight);
    window_.Close(Cost(flight.chunk));
    backlog_.Advance(flight.after, now);
  }
  return flights_.moves != before;
}

int Strand::Tick() {
  observer_.Progress(flights_.moves);
  rescuer_.Prune(schedule_);
  // Starts the wait afresh, since the rank that is missing may have changed.
  if (blame_.has_suspect()) blame_.EndWait(network_.Now());
  const bool stalled =
      !backlog_.empty() && std::exchange(moves_at_tick_, flights_.moves) == flights_.moves;
  return stalled_ticks_ = stalled ? stalled_ticks_ + 1 : 0;
}

uint64_t Strand::Pause() {
  schedule_.PauseAt(flights_.issued());
  return flights_.issued();
}

void Strand::AddEpoch(Epoch epoch) {
  schedule_.Add(std::move(epoch));
  schedule_.Reach(flights_.issued());
  schedule_.Resume();
}

bool Strand::NeedsReducer(uint32_t id) const {
  return remotes_.Knows(id) &&
         (!remotes_[remotes_.OwnerOf(id)].awaited.empty() || schedule_.Names(id));
}

std::vector<std::string> Strand::LeaveReducer(uint32_t id) {
  rescuer_.Add(id);
  return remotes_.Detach(id);
}

}  // namespace weft::collnet
