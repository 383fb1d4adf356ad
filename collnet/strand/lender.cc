#include "collnet/strand/lender.h"

#include <algorithm>
#include <cstddef>

namespace weft::collnet {
namespace {

using transport::Channel;

}  // namespace

Loans Lender::Lend(const Flight& flight, Channel& channel, bool with_out) const {
  Loans loans;
  const Chunk& chunk = flight.chunk;
  if (!channel.lends() || chunk.bytes < kMinLoanBytes) return loans;
  const auto lend = [&](const std::byte* data) {
    const transport::Allocation* allocation = heap_.Find(data, chunk.bytes);
    return allocation == nullptr ? transport::SharedBuffer() : channel.Lend(*allocation, data);
  };
  backlog_.ForEachSegment(flight.range, chunk, [&](const Backlog::Segment& segment) {
    if (segment.bytes != chunk.bytes) return;
    loans.in = lend(segment.in);
    if (with_out) loans.out = lend(segment.out);
  });
  return loans;
}

void Lender::AwaitRelease(Flight& flight, Channel& channel, int stream, uint64_t end) {
  loans_.Push({flight.header.chunk, &channel, stream, end});
  ++flight.waits;
}

bool Lender::LendToAll(Flight& flight) {
  PieceHeader header = flight.header;
  header.in_lent = 1;
  const size_t bytes = WireBytes(kResults, header, flight.chunk.bytes);
  const auto can_borrow = [&](int rank) {
    Channel& channel = *remotes_[rank].channel;
    return Lend(flight, channel, /*with_out=*/false).in.id != 0 &&
           channel.Reserve(kResults, bytes) != nullptr;
  };
  if (remotes_.ranks() == 1 || !std::ranges::all_of(remotes_.other_ranks(), can_borrow))
    return false;
  for (const int rank : remotes_.other_ranks()) {
    Channel& channel = *remotes_[rank].channel;
    WriteHeader(channel.Reserve(kResults, bytes), header,
                Lend(flight, channel, /*with_out=*/false));
    AwaitRelease(flight, channel, kResults, channel.Commit(kResults, bytes));
    channel.CountInPlace(flight.chunk.bytes, 0);
  }
  return true;
}

bool Lender::Reclaim() {
  const size_t before = loans_.size();
  while (!loans_.empty() &&
         loans_.front().channel->Released(loans_.front().stream, loans_.front().end)) {
    flights_.Serve(flights_.chunks.Numbered(loans_.front().chunk));
    loans_.Pop();
  }
  return loans_.size() != before;
}

}  // namespace weft::collnet
