#ifndef WEFT_COLLNET_STRAND_REMOTES_H_
#define WEFT_COLLNET_STRAND_REMOTES_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "base/queue.h"
#include "transport/channel/channel.h"

namespace weft::collnet {

// Another rank or a reducer, as an owner of chunks.
struct Remote {
  struct Held {
    uint64_t end = 0;  // A stream offset.
    std::span<const std::byte> record;
  };

  transport::Channel* channel = nullptr;  // Null for this rank, and for a reducer that it has left.
  bool decodes = true;                    // Unless it is a reducer of release 1.
  uint8_t duty = 255;                     // The last that it told, which fades.
  // Chunks whose results it owes. A chunk's number here is its index at a reducer.
  base::Queue<uint64_t> awaited;
  size_t awaited_bytes = 0;
  // Reducers only. A result stays in its slot until every rank is known to have it.
  base::Queue<Held> held;
};

// A strand's owners, by Chunk::owner. Their channels must stay until they are detached.
class Remotes {
 public:
  // One channel per rank, null for `rank`.
  Remotes(int rank, const std::vector<transport::Channel*>& channels);

  int rank() const { return rank_; }
  int ranks() const { return ranks_; }
  int OwnerOf(uint32_t reducer) const { return ranks_ + static_cast<int>(reducer); }
  bool IsReducer(int owner) const { return owner >= ranks_; }
  bool Knows(uint32_t reducer) const { return size_t{reducer} + ranks_ < remotes_.size(); }
  Remote& operator[](int owner) { return remotes_[owner]; }
  const Remote& operator[](int owner) const { return remotes_[owner]; }

  // Those that have a channel: the other ranks, and then reducers.
  std::span<const int> attached() const { return attached_; }
  std::span<const int> other_ranks() const { return attached().first(ranks_ - 1); }

  void Attach(uint32_t reducer, transport::Channel* channel, bool decodes);
  // Lets go of its channel, and returns the results that were held there.
  std::vector<std::string> Detach(uint32_t reducer);
  void Flush() {
    for (const int owner : attached_) remotes_[owner].channel->Flush();
  }

 private:
  const int rank_;
  const int ranks_;
  std::vector<Remote> remotes_;
  std::vector<int> attached_;
};

}  // namespace weft::collnet

#endif  // WEFT_COLLNET_STRAND_REMOTES_H_
