// Packets on the sidecar's socket. What decodes must survive another trip.
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string_view>
#include <vector>

#include "base/encoding.h"
#include "collnet/agent/messages.h"

namespace weft {
namespace {

void Fuzz(std::string_view input) {
  if (const auto message = agent::DecodeToSidecar(input);
      message && !agent::DecodeToSidecar(agent::Encode(*message)))
    __builtin_trap();
  if (const auto message = agent::DecodeToRank(input);
      message && !agent::DecodeToRank(agent::Encode(*message)))
    __builtin_trap();
  base::Decode<agent::tenancy::Request>(input);
  base::Decode<agent::tenancy::Reply>(input);
}

}  // namespace
}  // namespace weft

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  weft::Fuzz({reinterpret_cast<const char*>(data), size});
  return 0;
}
