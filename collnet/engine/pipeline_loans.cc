// How a Pipeline lets peers on its host use weft_alloc buffers in place.
#include "collnet/engine/pipeline.h"

namespace weft::collnet {
namespace {

using transport::Channel;

// Less is quicker to copy than to lend.
constexpr uint32_t kMinLoanBytes = 4 << 10;

}  // namespace

Loans Pipeline::Lend(const Flight& flight, Channel& channel, bool with_out) const {
  Loans loans;
  const Chunk& chunk = flight.chunk;
  if (channel.kind() != metrics::LaneKind::kMapped || chunk.bytes < kMinLoanBytes) return loans;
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

// Sends a chunk that only this rank has as a loan, if every peer can take one.
bool Pipeline::LendToAll(Flight& flight) {
  if (ranks_ == 1 || !plan_->epoch().one_host) return false;
  constexpr size_t kBytes = sizeof(PieceHeader) + sizeof(Loans);
  for (int rank = 0; rank < ranks_; ++rank) {
    Channel* channel = remotes_[rank].channel;
    if (channel == nullptr) continue;
    if (Lend(flight, *channel, /*with_out=*/false).in.id == 0 ||
        channel->Reserve(kResults, kBytes) == nullptr) {
      return false;
    }
  }
  PieceHeader header = flight.header;
  header.in_lent = 1;
  for (int rank = 0; rank < ranks_; ++rank) {
    Channel* channel = remotes_[rank].channel;
    if (channel == nullptr) continue;
    WriteHeader(channel->Reserve(kResults, kBytes), header,
                Lend(flight, *channel, /*with_out=*/false));
    loans_.Push({header.chunk, channel, kResults, channel->Commit(kResults, kBytes)});
    channel->CountInPlace(flight.chunk.bytes, 0);
    ++flight.waits;
  }
  return true;
}

bool Pipeline::ReclaimLoans() {
  const size_t before = loans_.size();
  while (!loans_.empty() &&
         loans_.front().channel->Released(loans_.front().stream, loans_.front().mark)) {
    --chunks_.Numbered(loans_.front().chunk).waits;
    ++pieces_;
    loans_.Pop();
  }
  return loans_.size() != before;
}

}  // namespace weft::collnet
