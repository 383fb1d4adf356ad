#ifndef WEFT_API_NCCL_COLLNET_GROUP_ID_H_
#define WEFT_API_NCCL_COLLNET_GROUP_ID_H_

#include <cstdint>
#include <vector>

#include "transport/contact.h"

namespace weft::nccl {

// All groups of a communicator share NCCL's id, but handles are random. This is FNV-1a, since every
// node must get the same number.
inline uint64_t GroupId(const std::vector<transport::Contact>& members) {
  uint64_t id = 0xcbf29ce484222325;
  for (const transport::Contact& member : members) {
    for (const char byte : member.handle) id = (id ^ static_cast<uint8_t>(byte)) * 0x100000001b3;
  }
  return id;
}

}  // namespace weft::nccl

#endif  // WEFT_API_NCCL_COLLNET_GROUP_ID_H_
