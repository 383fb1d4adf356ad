#include "collnet/strand/rescuer.h"

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <optional>
#include <span>

#include "base/bytes.h"

namespace weft::collnet {

bool Rescuer::Rescue(Orphan& orphan) {
  Remote& remote = parts_.remotes[parts_.remotes.OwnerOf(orphan.reducer)];
  const base::Queue<uint64_t>& awaited = remote.awaited;
  if (const std::optional<uint64_t> first = parts_.salvage.RedoFrom(orphan.reducer)) {
    for (orphan.redone = std::max({orphan.redone, *first, awaited.first_number()});
         orphan.redone < awaited.next_number(); ++orphan.redone) {
      const Flight& flight = parts_.flights.chunks.Numbered(awaited.Numbered(orphan.redone));
      parts_.salvage.Contribute(orphan.reducer, orphan.redone, Contribution(flight));
    }
  }
  const size_t before = awaited.size();
  while (!awaited.empty()) {
    const std::optional<std::string> result =
        parts_.salvage.Take(orphan.reducer, awaited.first_number());
    Piece piece;
    if (!result.has_value() ||
        !parts_.collector.Take(remote, std::as_bytes(std::span(*result)), piece))
      break;
  }
  return awaited.size() != before;
}

std::string Rescuer::Contribution(const Flight& flight) const {
  PieceHeader header = flight.header;
  header.codec = Codec::kRaw;
  std::string piece;
  if (header.has_term != 0) {
    parts_.terms.ForEachRounded(flight, [&](const Term& term, std::span<const std::byte> data) {
      const size_t start = piece.size();
      piece.resize(start + DataOffset(header) + data.size());
      base::CopyBytes(WriteHeader(reinterpret_cast<std::byte*>(&piece[start]), header, term), data);
    });
    return piece;
  }
  piece.resize(WireBytes(kContributions, header, flight.chunk.bytes));
  std::byte* data = WriteHeader(reinterpret_cast<std::byte*>(piece.data()), header);
  if (flight.int8()) {
    base::CopyBytes(data, parts_.coder.Rounded(flight));
    return piece;
  }
  parts_.backlog.ForEachSegment(flight.range, flight.chunk, [&](const Backlog::Segment& segment) {
    std::memcpy(data + segment.offset, segment.in, segment.bytes);
  });
  return piece;
}

void Rescuer::Prune(const Schedule& schedule) {
  std::erase_if(orphans_, [&](const Orphan& orphan) {
    Remote& remote = parts_.remotes[parts_.remotes.OwnerOf(orphan.reducer)];
    if (!remote.awaited.empty() || schedule.Names(orphan.reducer)) return false;
    remote = {};
    return true;
  });
}

}  // namespace weft::collnet
