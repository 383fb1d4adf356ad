#include "collnet/strand/shortcut.h"

#include <array>

#include "base/bytes.h"

namespace weft::collnet {

bool Shortcut::Send(const PieceHeader& header, std::span<const std::byte> in) {
  const size_t bytes = WireBytes(kContributions, header, in.size());
  std::array<std::byte*, kMaxDirectRanks> records;
  for (int rank = 0; rank < std::ssize(channels_); ++rank) {
    if (rank == rank_) continue;
    records[rank] = channels_[rank]->Reserve(kContributions, bytes);
    if (records[rank] == nullptr) return false;
  }
  for (int rank = 0; rank < std::ssize(channels_); ++rank) {
    if (rank == rank_) continue;
    // The peer is watching the header's line, and takes it back between two writes.
    base::CopyBytes(records[rank] + DataOffset(header), in);
    WriteHeader(records[rank], header);
    channels_[rank]->Commit(kContributions, bytes);
    channels_[rank]->Flush();
  }
  contributions_.Begin(header, in.size());
  in_ = in;
  return true;
}

bool Shortcut::Gather() {
  while (!contributions_.complete()) {
    if (contributions_.next() == rank_) {
      contributions_.TakeOwn();
    } else if (!contributions_.Take(channels_[contributions_.next()]->Peek(kContributions),
                                    nullptr)) {
      return false;
    }
  }
  return true;
}

void Shortcut::Finish(std::byte* out) {
  contributions_.Reduce(0, in_.size(), in_.data(), {&out, 1});
  for (transport::Channel* channel : channels_) {
    if (channel == nullptr) continue;
    channel->Release(kContributions, channel->Skip(kContributions));
    channel->Flush();
  }
}

}  // namespace weft::collnet
