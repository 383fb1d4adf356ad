#ifndef WEFT_COLLNET_STRAND_BULLETIN_H_
#define WEFT_COLLNET_STRAND_BULLETIN_H_

#include <cstddef>
#include <cstdint>
#include <vector>

#include "transport/channel/channel.h"
#include "transport/channel/shared_heap.h"

namespace weft::collnet {

// Memory that a rank lends to the others of its host, in place of their rings. One copy there
// serves them all, and its slots are used again while they are still in the cache. Belongs to one
// strand.
class Bulletin {
 public:
  static constexpr size_t kBytes = 4 << 20;

  // `memory` must outlive it. With none, it never has a slot.
  Bulletin(const transport::Allocation* memory, size_t slot_bytes)
      : memory_(memory),
        slot_bytes_(slot_bytes),
        readers_(memory != nullptr ? kBytes / slot_bytes : 0) {}

  // A slot that nobody reads, or null. It stays free until it is held.
  std::byte* FindSlot();
  transport::SharedBuffer Lend(transport::Channel& channel, const std::byte* slot) const {
    return channel.Lend(*memory_, slot);
  }
  // Until the peer has released the record that ends at that stream offset.
  void Hold(const std::byte* slot, transport::Channel& channel, int stream, uint64_t end) {
    readers_[(slot - memory_->mapping.data()) / slot_bytes_].push_back({&channel, stream, end});
  }

 private:
  struct Reader {
    transport::Channel* channel = nullptr;
    int stream = 0;
    uint64_t end = 0;
  };

  const transport::Allocation* const memory_;
  const size_t slot_bytes_;
  std::vector<std::vector<Reader>> readers_;  // By slot.
};

inline std::byte* Bulletin::FindSlot() {
  for (size_t slot = 0; slot < readers_.size(); ++slot) {
    std::vector<Reader>& readers = readers_[slot];
    while (!readers.empty() &&
           readers.back().channel->Released(readers.back().stream, readers.back().end))
      readers.pop_back();
    if (readers.empty()) return memory_->mapping.data() + slot * slot_bytes_;
  }
  return nullptr;
}

}  // namespace weft::collnet

#endif  // WEFT_COLLNET_STRAND_BULLETIN_H_
