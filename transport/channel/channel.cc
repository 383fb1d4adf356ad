#include "transport/channel/channel.h"

namespace weft::transport {

Channel::Channel(metrics::LaneKind kind, const Geometry& geometry, std::byte* send_area,
                 std::byte* receive_area)
    : kind_(kind) {
  for (int stream = 0; stream < kStreams; ++stream) {
    out_[stream] = {.ring = send_area, .size = geometry.send[stream]};
    in_[stream] = {.ring = receive_area, .size = geometry.receive[stream]};
    send_area += geometry.send[stream];
    receive_area += geometry.receive[stream];
  }
}

void Channel::RefuseRecord() { Fail(absl::DataLossError("it sent a record of impossible size")); }

}  // namespace weft::transport
