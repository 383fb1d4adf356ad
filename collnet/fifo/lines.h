// A CPU's access to the FIFO's words and LL lines, which another process or a GPU uses at once.
#ifndef WEFT_COLLNET_FIFO_LINES_H_
#define WEFT_COLLNET_FIFO_LINES_H_

#include <atomic>
#include <cstddef>
#include <cstdint>

namespace weft::fifo {

inline uint64_t Load(uint64_t& word) {
  return std::atomic_ref(word).load(std::memory_order_acquire);
}
inline void Store(uint64_t& word, uint64_t value) {
  std::atomic_ref(word).store(value, std::memory_order_release);
}

// `slices` runs of `bytes` each. They start `stride` apart as plain data, and SliceStride(bytes)
// apart in the slot.
struct Extent {
  size_t bytes = 0;
  size_t slices = 1;
  size_t stride = 0;
};

void WriteLines(const std::byte* data, const Extent& extent, uint32_t flag, uint64_t* lines);
// Returns false if a line lacks the flag. It may have written some of `data` even so.
bool ReadLines(uint64_t* lines, uint32_t flag, const Extent& extent, std::byte* data);
void ScrubLines(uint64_t* lines, size_t count);

}  // namespace weft::fifo

#endif  // WEFT_COLLNET_FIFO_LINES_H_
