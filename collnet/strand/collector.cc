#include "collnet/strand/collector.h"

namespace weft::collnet {

bool Collector::Collect(size_t bytes_per_turn) {
  bool moved = false;
  for (const int owner : remotes_.attached()) moved |= CollectFrom(owner, bytes_per_turn);
  return moved;
}

bool Collector::CollectFrom(int owner, size_t bytes_per_turn) {
  Remote& remote = remotes_[owner];
  transport::Channel& channel = *remote.channel;
  size_t spent = 0;
  while (spent < bytes_per_turn && !remote.awaited.empty()) {
    const std::span<const std::byte> record = channel.Peek(kResults);
    if (record.empty()) break;
    const size_t cost = Cost(flights_.chunks.Numbered(remote.awaited.front()).chunk);
    Piece piece;
    if (!Take(remote, record, piece)) break;
    spent += cost;
    const uint64_t end = channel.Skip(kResults);
    if (remotes_.IsReducer(owner)) {
      Hold(remote, {end, record}, piece.header.taken);
      blame_.CameLast(piece.header.last_rank);
    } else if (piece.header.in_lent != 0) {
      channel.ReleaseNow(kResults, end);
    } else if (remote.awaited.empty()) {
      channel.ReleaseLater(kResults, end);  // It will ride on the next contribution.
    } else {
      channel.Release(kResults, end);
    }
  }
  return spent > 0;
}

void Collector::Hold(Remote& reducer, const Remote::Held& result, uint32_t taken_by_all) {
  base::Queue<Remote::Held>& held = reducer.held;
  held.Push(result);
  while (!held.empty() &&
         static_cast<int32_t>(taken_by_all - static_cast<uint32_t>(held.first_number())) > 0) {
    reducer.channel->Release(kResults, held.front().end);
    held.Pop();
  }
}

bool Collector::Take(Remote& remote, std::span<const std::byte> record, Piece& piece) {
  Flight& flight = flights_.chunks.Numbered(remote.awaited.front());
  const uint32_t bytes = flight.chunk.bytes;
  transport::Channel* const channel = remote.channel;
  if (!piece.Read(record) || !piece.Is(kResults, flight.header, bytes) ||
      (piece.lends() && (channel == nullptr || !channel->lends()))) {
    found_stray_ = true;
    return false;
  }
  if (piece.header.out_lent == 0) {
    const std::byte* data =
        piece.lends() ? channel->Borrow(piece.loans.in, bytes) : piece.data.data();
    if (data == nullptr) return false;
    backlog_.ForEachSegment(flight.range, flight.chunk, [&](const Backlog::Segment& segment) {
      Copy(segment.out, data + segment.offset, segment.bytes, flight.stores);
    });
    if (piece.lends() && channel->Revoked()) return false;
  }
  if (piece.lends()) channel->CountInPlace(0, bytes);
  if (flight.issued_at != 0) meter_.Answered(flight, network_.Now());
  flights_.Serve(flight);
  remote.awaited_bytes -= ResultFootprint(bytes);
  remote.awaited.Pop();
  return true;
}

}  // namespace weft::collnet
