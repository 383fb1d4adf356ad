#ifndef WEFT_API_NCCL_NET_ORDERED_COPY_H_
#define WEFT_API_NCCL_NET_ORDERED_COPY_H_

#include <cstddef>

namespace weft::nccl {

inline constexpr size_t kLineBytes = 128;

// Copies into a buffer that a GPU polls while it fills. LL keeps a flag in every 8-byte word, and
// LL128 one in the last word of every line. NCCL does not say which is in use, so this serves both:
// no word is torn, and a line's last word lands after the rest of it. memcpy, the kernel's copy
// from a socket and most NICs promise neither.
//
// `to` must be a whole number of lines into its message.
void OrderedCopy(std::byte* to, const std::byte* from, size_t bytes);

}  // namespace weft::nccl

#endif  // WEFT_API_NCCL_NET_ORDERED_COPY_H_
