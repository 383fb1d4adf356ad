// What the two ends of one of NCCL's connections say to each other.
#ifndef WEFT_API_NCCL_NET_NET_MESSAGES_H_
#define WEFT_API_NCCL_NET_NET_MESSAGES_H_

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "api/nccl/runtime/place.h"

namespace weft::nccl {

// On the control link.
struct Hello {
  Place sender;
  bool device_memory = false;
  // On a link's first flow: how many flows this end can have, and where a receiver has the others.
  uint8_t flows = 1;
  std::vector<std::string> handles;

  void Fields(auto& visit) {
    visit(sender, device_memory);
    visit.Appended(flows, handles);
  }
};
struct Goodbye {
  uint64_t finished;  // Messages sent, or received, in full.
};
struct Failure {
  std::string cause;

  void Fields(auto& visit) { visit(cause); }
};
using Message = std::variant<Hello, Goodbye, Failure>;

// Records of the channel.

// Followed by the buffer's place on each rail, unless it is staged.
struct Offer {
  uint64_t number;
  uint32_t capacity;
  uint8_t staged;
  uint8_t duty;  // The receiver's Slack::duty, or 0 if it takes only raw pieces.
  uint16_t unused;
};
// Starts each record of a message. A piece follows, unless the message is direct.
struct Header {
  // The last two are the lossless codec's payloads, for values of 2 and of 4 bytes.
  // NOLINTNEXTLINE(performance-enum-size): it is the wire's.
  enum Form : uint32_t { kRaw, kDirect, kNarrow, kWide };

  uint32_t bytes;
  Form form;
};

}  // namespace weft::nccl

#endif  // WEFT_API_NCCL_NET_NET_MESSAGES_H_
