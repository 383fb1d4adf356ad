// How many callers and messages this process has turned away, for want of a port's secret.
#ifndef WEFT_TRANSPORT_LINK_STRANGERS_H_
#define WEFT_TRANSPORT_LINK_STRANGERS_H_

#include <atomic>
#include <cstdint>

namespace weft::transport {

inline std::atomic<uint64_t> strangers{0};

inline void CountStranger() { strangers.fetch_add(1, std::memory_order_relaxed); }

}  // namespace weft::transport

#endif  // WEFT_TRANSPORT_LINK_STRANGERS_H_
