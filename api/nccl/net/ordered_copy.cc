#include "api/nccl/net/ordered_copy.h"

#include <atomic>
#include <cstdint>
#include <cstring>

namespace weft::nccl {

void OrderedCopy(std::byte* to, const std::byte* from, size_t bytes) {
  constexpr size_t kWord = sizeof(uint64_t);
  // Buffers with flags are aligned, so any other is plain data.
  const bool aligned = reinterpret_cast<uintptr_t>(to) % kWord == 0;
  const size_t in_words = aligned ? bytes - bytes % kWord : 0;
  const size_t in_lines = in_words - in_words % kLineBytes;
  const auto copy_word = [&](size_t offset) {
    uint64_t word = 0;
    std::memcpy(&word, from + offset, kWord);
    std::atomic_ref(*reinterpret_cast<uint64_t*>(to + offset))
        .store(word, std::memory_order_relaxed);
  };

  // A line spans two of the CPU's cache lines, which the GPU fetches moments apart. Two passes keep
  // each flag as far behind its data as they can.
  for (size_t line = 0; line < in_lines; line += kLineBytes) {
#pragma GCC unroll 15
    for (size_t offset = 0; offset < kLineBytes - kWord; offset += kWord) copy_word(line + offset);
  }
  for (size_t offset = in_lines; offset < in_words; offset += kWord) copy_word(offset);
  if (in_words < bytes) std::memcpy(to + in_words, from + in_words, bytes - in_words);
  std::atomic_thread_fence(std::memory_order_release);
  for (size_t line = 0; line < in_lines; line += kLineBytes) copy_word(line + kLineBytes - kWord);
}

}  // namespace weft::nccl
