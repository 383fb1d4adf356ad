// Listen handles, hellos, control frames and offers of lanes.
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "base/encoding.h"
#include "transport/link/frames.h"
#include "transport/link/listen_handle.h"
#include "transport/port/rail_plan.h"

namespace weft {
namespace {

void Fuzz(std::string_view input) {
  if (const auto handle = transport::ListenHandle::Parse(input); handle.ok())
    handle->addresses.back().ToString();
  base::Decode<transport::Hello>(input);
  base::Decode<transport::Frame>(input);
  if (const auto offer = base::Decode<transport::LaneOffer>(input)) {
    transport::PlanRails({{{.name = "a", .paths = 2}, {.name = "b", .paths = 2, .routed = true}}},
                         *offer)
        .IgnoreError();
  }
}

}  // namespace
}  // namespace weft

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  weft::Fuzz({reinterpret_cast<const char*>(data), size});
  return 0;
}
