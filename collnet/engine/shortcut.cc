#include "collnet/engine/shortcut.h"

#include "collnet/kernels/reduce.h"
#include "transport/os/bytes.h"

namespace weft::collnet {

bool Shortcut::Send(const PieceHeader& header, std::span<const std::byte> in) {
  const size_t bytes = sizeof(header) + in.size();
  std::array<std::byte*, kMaxDirectRanks> records;
  for (int rank = 0; rank < std::ssize(channels_); ++rank) {
    if (rank == rank_) continue;
    records[rank] = channels_[rank]->Reserve(kContributions, bytes);
    if (records[rank] == nullptr) return false;
  }
  for (int rank = 0; rank < std::ssize(channels_); ++rank) {
    if (rank == rank_) continue;
    // The peer is watching the header's line, and takes it back between two writes.
    os::CopyBytes(records[rank] + sizeof(header), in);
    WriteHeader(records[rank], header);
    channels_[rank]->Commit(kContributions, bytes);
    channels_[rank]->Flush();
  }
  header_ = header;
  bytes_ = in.size();
  inputs_[rank_] = in.data();
  gathered_ = 0;
  return true;
}

bool Shortcut::Gather() {
  for (; gathered_ < std::ssize(channels_); ++gathered_) {
    if (gathered_ == rank_) continue;
    Piece piece;
    if (!piece.Read(channels_[gathered_]->Peek(kContributions)) ||
        !piece.header.SameChunk(header_) || piece.data.size() != bytes_) {
      return false;
    }
    inputs_[gathered_] = piece.data.data();
  }
  return true;
}

void Shortcut::Finish(std::byte* out) {
  Reduce(header_.type, header_.op, {inputs_.data(), channels_.size()}, {&out, 1},
         bytes_ / SizeOf(header_.type));
  for (transport::Channel* channel : channels_) {
    if (channel == nullptr) continue;
    channel->Release(kContributions, channel->Skip(kContributions));
    channel->Flush();
  }
}

}  // namespace weft::collnet
