#ifndef WEFT_TRANSPORT_CONTACT_H_
#define WEFT_TRANSPORT_CONTACT_H_

#include <cstddef>
#include <cstdint>
#include <string>

#include "base/versions.h"

namespace weft::transport {

// Ends tell each other the addresses at which their control link was answered, and add a lane
// there.
inline constexpr uint64_t kFeaturePaths = 1;
// Ends can decode pieces, and the messages of NCCL's net.
inline constexpr uint64_t kFeatureCodecs = 2;
// A reducer can sum pieces that name their terms, and a rank takes paced ones and those in a
// bulletin.
inline constexpr uint64_t kFeatureTerms = 4;

// What this build speaks of the wire protocol: handles, hellos, frames, the messages of ranks and
// reducers, and how chunks are cut.
inline constexpr base::Versions kWireVersions = {
    .oldest = 1, .newest = 1, .features = kFeaturePaths | kFeatureCodecs | kFeatureTerms};

inline constexpr size_t kMaxHandleBytes = 128;

// How to reach a port. Both parts are opaque and secret: never log them.
struct Contact {
  // The listen handle: at most kMaxHandleBytes, and may be padded to that.
  std::string handle;
  // The fabric address and memory key. If empty, they are fetched over the control link.
  std::string keys;

  void Fields(auto& visit) { visit(handle, keys); }
};

}  // namespace weft::transport

#endif  // WEFT_TRANSPORT_CONTACT_H_
