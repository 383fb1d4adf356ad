#include "collnet/strand/remotes.h"

#include <utility>

namespace weft::collnet {

Remotes::Remotes(int rank, const std::vector<transport::Channel*>& channels)
    : rank_(rank), ranks_(static_cast<int>(channels.size())), remotes_(ranks_) {
  for (int step = 1; step < ranks_; ++step) {
    // Each rank starts with the next, so that they do not all write to the same one first.
    const int other = (rank_ + step) % ranks_;
    remotes_[other].channel = channels[other];
    attached_.push_back(other);
  }
}

void Remotes::Attach(uint32_t reducer, transport::Channel* channel, bool decodes) {
  const int owner = OwnerOf(reducer);
  if (!Knows(reducer)) remotes_.resize(owner + 1);
  remotes_[owner].decodes = decodes;
  if (std::exchange(remotes_[owner].channel, channel) == nullptr) attached_.push_back(owner);
}

std::vector<std::string> Remotes::Detach(uint32_t reducer) {
  Remote& remote = remotes_[OwnerOf(reducer)];
  std::vector<std::string> results;
  for (; !remote.held.empty(); remote.held.Pop()) {
    const std::span<const std::byte> record = remote.held.front().record;
    results.emplace_back(reinterpret_cast<const char*>(record.data()), record.size());
  }
  remote.channel = nullptr;
  std::erase(attached_, OwnerOf(reducer));
  return results;
}

}  // namespace weft::collnet
