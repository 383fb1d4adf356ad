#include "collnet/engine/pipeline.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace weft::collnet {
namespace {

using transport::Channel;

constexpr size_t kLeastChunkCost = 1 << 10;
constexpr int kPollsPerClockRead = 16;
// A result this large leaves the cache before anyone reads it.
constexpr uint64_t kStreamingBytes = 8 << 20;

size_t Cost(const Chunk& chunk) { return std::max<size_t>(chunk.bytes, kLeastChunkCost); }

// Room for a piece in any of its forms.
std::byte* ReserveAny(Channel& channel, int stream, const Chunk& chunk) {
  return channel.Reserve(stream, sizeof(PieceHeader) + sizeof(Loans) + chunk.bytes);
}

}  // namespace

Pipeline::Pipeline(const Parts& parts)
    : rank_(parts.rank),
      ranks_(static_cast<int>(parts.channels.size())),
      staging_(parts.staging),
      port_(*parts.port),
      backlog_(*parts.backlog),
      salvage_(*parts.salvage),
      heap_(*parts.heap),
      network_(*parts.network),
      observer_(*parts.observer),
      remotes_(ranks_),
      owner_(parts.channels),
      shortcut_(parts.rank, parts.channels) {
  for (int step = 1; step < ranks_; ++step) {
    // Each rank starts with the next, so that they do not all write to the same one first.
    const int rank = (rank_ + step) % ranks_;
    remotes_[rank].channel = parts.channels[rank];
    in_use_.push_back(rank);
  }
}

std::optional<Nanos> Pipeline::TryShortcut(const Signature& signature, const Range& whole,
                                           Nanos patience) {
  if ((signature.kind != Kind::kAllreduce && signature.kind != Kind::kBarrier) ||
      !plan_->IsSmall(whole.bytes) || chunks_issued() >= pause_at_ || !epochs_.empty() ||
      !backlog_.MayBypass(signature) ||
      !shortcut_.Send(NextHeader(signature, Digest(backlog_.next(), signature)),
                      {whole.in, whole.bytes})) {
    return std::nullopt;
  }
  const Nanos start = network_.Now();
  backlog_.Announce(signature, start);
  int awaited = Owner::kNobody;
  for (int polls = 0; !shortcut_.Gather(); ++polls) {
    awaited = shortcut_.missing();
    if (polls % kPollsPerClockRead == kPollsPerClockRead - 1 &&
        network_.Now() - start >= patience) {
      sent_ahead_ = true;
      waiting_since_ = start;
      waiting_for_ = awaited;
      return std::nullopt;
    }
    port_.Poll();
  }
  shortcut_.Finish(whole.out);
  chunks_.Skip();
  ++issuing_;
  ++pieces_;
  const Nanos now = network_.Now();
  if (awaited != Owner::kNobody) observer_.WaitedFor(awaited, now - start);
  backlog_.Bypass(signature, now);
  return now;
}

bool Pipeline::Poll() {
  if (backlog_.empty()) return false;
  bool moved = Issue();
  if (moved) Flush();
  if (backlog_.has_unreported()) backlog_.Report(network_.Now());
  const uint64_t pieces = pieces_;
  moved |= Own();
  for (const int owner : in_use_) moved |= Collect(owner);
  for (const int owner : orphans_) moved |= Rescue(owner);
  moved |= ReclaimLoans();
  if (moved) {
    Flush();
    Retire();
  }
  if (pieces_ != pieces && waiting_since_ != 0) EndWait(network_.Now());
  if (!moved && waiting_since_ == 0) {
    waiting_since_ = network_.Now();
    waiting_for_ = Blocker();
  }
  return moved;
}

void Pipeline::Flush() {
  for (const int owner : in_use_) remotes_[owner].channel->Flush();
}

// A chunk that this rank owns or lends costs it nothing here, and a peer may be idle without it.
bool Pipeline::Issue() {
  const uint64_t before = chunks_issued();
  for (sent_in_turn_ = 0; sent_in_turn_ < bytes_per_turn_ && IssueOne();)
    sent_in_turn_ += kLeastChunkCost;
  return chunks_issued() != before;
}

bool Pipeline::IssueOne() {
  if (issuing_ == backlog_.next() || chunks_issued() >= pause_at_) {
    window_.Starved();
    return false;
  }
  Backlog::Collective& collective = backlog_[issuing_];
  Cursor after = cursor_;
  const Chunk chunk = plan_->Next(collective.signature, collective.turned, after);
  if (!collective.fed_all && (chunk.offset + chunk.bytes > collective.fed || collective.fed == 0)) {
    window_.Starved();
    return false;
  }
  if (!window_.HasRoom(chunk.round)) {
    window_.Full(network_.Now());
    return false;
  }
  const bool sent = std::exchange(sent_ahead_, false);
  if (!sent && !HasCredit(chunk)) return false;

  const Signature& signature = collective.signature;
  const uint64_t number = chunks_issued();
  Flight& flight = chunks_.Push({.chunk = chunk,
                                 .header = NextHeader(signature, collective.digest),
                                 .after = after,
                                 .range = backlog_.FirstRange(collective, chunk),
                                 .streaming = signature.bytes() >= kStreamingBytes});
  window_.Open(Cost(chunk));
  if (chunk.contributor == rank_) {
    sent_in_turn_ += chunk.bytes;
    backlog_.ForEachSegment(flight.range, chunk, [](const Backlog::Segment& segment) {
      if (segment.out != segment.in) std::memcpy(segment.out, segment.in, segment.bytes);
    });
  }
  if (chunk.owner == kEveryone) {
    for (const int rank : in_use_) {
      if (rank < ranks_ && !sent) Contribute(flight, remotes_[rank]);
    }
  } else if (chunk.owner != rank_) {
    Remote& owner = remotes_[chunk.owner];
    if (Contributes(chunk) && owner.channel != nullptr) Contribute(flight, owner);
    if (!chunk.scattered && chunk.contributor != rank_) {
      if (owner.channel != nullptr) owner.channel->Expect(kResults);
      owner.awaited.Push(number);
      owner.awaited_bytes += Footprint(chunk.bytes);
      ++flight.waits;
    }
  }
  if (chunk.owner == kEveryone || chunk.owner == rank_) {
    owned_.Push(number);
    ++flight.waits;
  }
  if (chunk.owner != kEveryone) {
    const metrics::Path path =
        chunk.owner < ranks_ ? metrics::Path::kRanks : metrics::Path::kReducers;
    collective.path = std::max(collective.path, path);
  }
  cursor_ = after.done ? Cursor() : after;
  if (after.done) ++issuing_;
  if (!epochs_.empty()) EnterEpoch();
  return true;
}

PieceHeader Pipeline::NextHeader(const Signature& signature, uint64_t digest) const {
  return {.chunk = chunks_issued(),
          .digest = digest,
          .epoch = plan_->epoch().number,
          .type = signature.type,
          .op = signature.op};
}

bool Pipeline::HasCredit(const Chunk& chunk) {
  if (chunk.owner == kEveryone) {
    return std::ranges::all_of(in_use_, [&](int rank) {
      return rank >= ranks_ ||
             ReserveAny(*remotes_[rank].channel, kContributions, chunk) != nullptr;
    });
  }
  if (chunk.owner == rank_ || !Contributes(chunk)) return true;
  const Remote& owner = remotes_[chunk.owner];
  if (chunk.owner >= ranks_ &&
      owner.awaited_bytes + Footprint(chunk.bytes) > staging_.reducer_window())
    return false;
  return owner.channel == nullptr || ReserveAny(*owner.channel, kContributions, chunk) != nullptr;
}

void Pipeline::Contribute(Flight& flight, Remote& to) {
  const Chunk& chunk = flight.chunk;
  const bool gets_result = !chunk.scattered && chunk.contributor == kEveryone;
  // Where everyone reduces, a lent buffer could be overwritten in place while another rank reads
  // it.
  const Loans loans = chunk.owner == kEveryone ? Loans() : Lend(flight, *to.channel, gets_result);
  PieceHeader header = flight.header;
  header.taken = static_cast<uint32_t>(to.awaited.first_number());
  header.in_lent = static_cast<uint8_t>(loans.in.id != 0);
  header.out_lent = static_cast<uint8_t>(loans.out.id != 0);
  const size_t bytes = DataOffset(header) + (header.in_lent != 0 ? 0 : chunk.bytes);
  std::byte* data = WriteHeader(to.channel->Reserve(kContributions, bytes), header, loans);
  const uint64_t mark = to.channel->Commit(kContributions, bytes);
  if (header.in_lent == 0) {
    sent_in_turn_ += chunk.bytes;
    backlog_.ForEachSegment(flight.range, chunk, [&](const Backlog::Segment& segment) {
      // A result is the answer after which the input may change.
      if (gets_result && segment.bytes == chunk.bytes) {
        to.channel->Attach(kContributions, data, {segment.in, segment.bytes});
      } else {
        std::memcpy(data + segment.offset, segment.in, segment.bytes);
      }
    });
    return;
  }
  to.channel->CountInPlace(chunk.bytes, 0);
  if (!gets_result) {
    loans_.Push({header.chunk, to.channel, kContributions, mark});
    ++flight.waits;
  }
}

bool Pipeline::Own() {
  size_t spent = 0;
  while (spent < bytes_per_turn_ && !owned_.empty()) {
    Flight& flight = chunks_.Numbered(owned_.front());
    const Chunk& chunk = flight.chunk;
    if (chunk.contributor != rank_ || !LendToAll(flight)) {
      if (!owner_.Gather(flight.header, chunk)) break;
      backlog_.ForEachSegment(flight.range, chunk, [&](const Backlog::Segment& segment) {
        owner_.Reduce(segment.offset, segment.bytes, Contributes(chunk) ? segment.in : nullptr,
                      chunk.contributor == rank_ ? nullptr : segment.out,
                      flight.streaming ? Stores::kStreaming : Stores::kCached);
      });
      if (!owner_.Finish()) break;
    }
    --flight.waits;
    ++pieces_;
    spent += Cost(chunk);
    owned_.Pop();
  }
  return spent > 0;
}

bool Pipeline::Collect(int owner) {
  Remote& remote = remotes_[owner];
  size_t spent = 0;
  while (spent < bytes_per_turn_ && !remote.awaited.empty()) {
    Channel& channel = *remote.channel;
    Piece piece;
    const std::span<const std::byte> record = channel.Peek(kResults);
    if (!piece.Read(record)) break;
    Flight& flight = chunks_.Numbered(remote.awaited.front());
    if (!CopyResult(flight, piece, &channel)) break;
    const uint64_t mark = channel.Skip(kResults);
    if (owner >= ranks_) {
      remote.held.Push({mark, record});
      while (!remote.held.empty() &&
             static_cast<int32_t>(piece.header.taken -
                                  static_cast<uint32_t>(remote.held.first_number())) > 0) {
        channel.Release(kResults, remote.held.front().mark);
        remote.held.Pop();
      }
      if (waiting_for_ == Owner::kNobody && piece.header.last_rank < ranks_)
        waiting_for_ = piece.header.last_rank;
    } else if (piece.header.in_lent != 0) {
      channel.ReleaseNow(kResults, mark);
    } else if (remote.awaited.size() == 1) {
      channel.ReleaseLater(kResults, mark);  // It will ride on the next contribution.
    } else {
      channel.Release(kResults, mark);
    }
    spent += Cost(flight.chunk);
    Collected(remote);
  }
  return spent > 0;
}

void Pipeline::Collected(Remote& remote) {
  Flight& flight = chunks_.Numbered(remote.awaited.front());
  --flight.waits;
  ++pieces_;
  remote.awaited_bytes -= Footprint(flight.chunk.bytes);
  remote.awaited.Pop();
}

// With no channel, the data must be in the piece.
bool Pipeline::CopyResult(const Flight& flight, const Piece& piece, Channel* channel) {
  const uint32_t bytes = flight.chunk.bytes;
  const bool in_record = piece.header.in_lent == 0 && piece.header.out_lent == 0;
  if (!piece.header.SameChunk(flight.header) || piece.data.size() != (in_record ? bytes : 0) ||
      (!in_record && channel == nullptr)) {
    found_stray_ = true;
    return false;
  }
  if (piece.header.out_lent == 0) {
    const std::byte* data = in_record ? piece.data.data() : channel->Borrow(piece.loans.in, bytes);
    if (data == nullptr) return false;
    backlog_.ForEachSegment(flight.range, flight.chunk, [&](const Backlog::Segment& segment) {
      Copy(segment.out, data + segment.offset, segment.bytes,
           flight.streaming ? Stores::kStreaming : Stores::kCached);
    });
    if (!in_record && channel->Revoked()) return false;
  }
  if (!in_record) channel->CountInPlace(0, bytes);
  return true;
}

void Pipeline::Retire() {
  Nanos now = 0;
  for (; !chunks_.empty() && chunks_.front().waits == 0; chunks_.Pop()) {
    const Flight& flight = chunks_.front();
    if (flight.after.done && now == 0) {
      now = network_.Now();
      EndWait(now);
    }
    ++pieces_;
    window_.Close(Cost(flight.chunk));
    backlog_.Advance(flight.after, now);
  }
}

int Pipeline::Blocker() const {
  if (!owned_.empty() && owner_.missing() != Owner::kNobody) return owner_.missing();
  if (chunks_.empty()) return Owner::kNobody;
  // An owner of others' data may be waiting too, and is not to blame.
  const Chunk& chunk = chunks_.front().chunk;
  return chunk.owner == chunk.contributor && chunk.owner != rank_ ? chunk.owner : Owner::kNobody;
}

int Pipeline::Awaited() const {
  if (chunks_.empty()) return Owner::kNobody;
  const int owner = chunks_.front().chunk.owner;
  if (owner == kEveryone || owner == rank_) return owner_.missing();
  return owner < ranks_ ? owner : Owner::kNobody;
}

void Pipeline::EndWait(Nanos now) {
  if (waiting_since_ != 0 && waiting_for_ != Owner::kNobody && waiting_for_ != rank_) {
    observer_.WaitedFor(waiting_for_, now - waiting_since_);
  }
  waiting_since_ = 0;
}

int Pipeline::Tick() {
  observer_.Progress(pieces_);
  std::erase_if(orphans_, [&](int owner) {
    if (NeedsReducer(owner - ranks_)) return false;
    remotes_[owner] = {};
    return true;
  });
  // Starts the wait afresh, since the rank that is missing may have changed.
  if (waiting_for_ != Owner::kNobody) EndWait(network_.Now());
  const bool stalled = !backlog_.empty() && std::exchange(pieces_at_tick_, pieces_) == pieces_;
  return stalled_ticks_ = stalled ? stalled_ticks_ + 1 : 0;
}

}  // namespace weft::collnet
