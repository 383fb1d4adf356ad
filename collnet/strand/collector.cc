#include "collnet/strand/collector.h"

namespace weft::collnet {

bool Collector::Collect(size_t bytes_per_turn) {
  bool moved = false;
  for (const int owner : parts_.remotes.attached()) moved |= CollectFrom(owner, bytes_per_turn);
  return moved;
}

bool Collector::CollectFrom(int owner, size_t bytes_per_turn) {
  Remote& remote = parts_.remotes[owner];
  transport::Channel& channel = *remote.channel;
  size_t spent = 0;
  while (spent < bytes_per_turn && !remote.awaited.empty()) {
    const std::span<const std::byte> record = channel.Peek(kResults);
    if (record.empty()) break;
    const size_t cost = Cost(parts_.flights.chunks.Numbered(remote.awaited.front()).chunk);
    Piece piece;
    if (!Take(remote, record, piece)) break;
    spent += cost;
    const uint64_t end = channel.Skip(kResults);
    if (parts_.remotes.IsReducer(owner)) {
      Hold(remote, {end, record}, piece.header.taken);
      parts_.blame.CameLast(piece.header.last_rank);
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

bool Collector::Store(const Flight& flight, const Piece& piece, transport::Channel* channel) {
  if (piece.coded()) {
    if (corrupt_ == kNobody && !parts_.coder.Decode(piece.header.codec, piece.data, flight))
      corrupt_ = flight.chunk.owner;
    return corrupt_ == kNobody;
  }
  const std::byte* data =
      piece.lends() ? channel->Borrow(piece.loans.in, flight.chunk.bytes) : piece.data.data();
  if (data == nullptr) return false;
  // A stand-in, or a reducer with no codecs, leaves the second rounding to each rank.
  if (flight.int8()) data = parts_.coder.Round(flight, {data, flight.chunk.bytes}).data();
  parts_.backlog.ForEachSegment(flight.range, flight.chunk, [&](const Backlog::Segment& segment) {
    Copy(segment.out, data + segment.offset, segment.bytes, flight.stores);
  });
  return !piece.lends() || piece.header.in_lent == kInBulletin || !channel->Revoked();
}

bool Collector::Take(Remote& remote, std::span<const std::byte> record, Piece& piece) {
  Flight& flight = parts_.flights.chunks.Numbered(remote.awaited.front());
  const uint32_t bytes = flight.chunk.bytes;
  transport::Channel* const channel = remote.channel;
  if (!piece.Read(record) || !piece.Is(kResults, flight.header, bytes) ||
      (piece.lends() && (channel == nullptr || !channel->lends()))) {
    found_stray_ = true;
    return false;
  }
  if (piece.header.out_lent == 0 && !Store(flight, piece, channel)) return false;
  flight.result_bytes = piece.coded() ? piece.data.size() : bytes;
  if (piece.header.duty != 0) remote.duty = piece.header.duty;
  parts_.network.slack().AddBytes(bytes);
  if (piece.lends()) channel->CountInPlace(0, bytes);
  if (flight.issued_at != 0) parts_.meter.Answered(flight, parts_.network.Now());
  parts_.flights.Serve(flight);
  remote.awaited_bytes -= ResultFootprint(bytes);
  remote.awaited.Pop();
  return true;
}

}  // namespace weft::collnet
