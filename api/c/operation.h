#ifndef WEFT_API_C_OPERATION_H_
#define WEFT_API_C_OPERATION_H_

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "absl/status/status.h"
#include "base/clock.h"
#include "collnet/cuda/streamer.h"
#include "collnet/request.h"
#include "control/client/data_plane.h"

namespace weft::api {

// A call that has been started: a collective on host or GPU memory, some transfers, or for an
// alltoallv both. It may be used again once WaitUntil has given its outcome. For one thread at a
// time.
class Operation {
 public:
  // Each starts that part. `plane` is the same in all of a call's methods.
  absl::Status Start(control::DataPlane& plane, const Signature& signature, const void* in,
                     void* out);
  void Follow(std::unique_ptr<cuda::Streamer::Mark> mark) { mark_ = std::move(mark); }
  // Data on a GPU goes through host memory, and `transfers` are changed to point there.
  absl::Status Exchange(control::DataPlane& plane, std::span<collnet::Transfer> transfers,
                        bool waits);
  // For a collective that was refused.
  void Finish(absl::Status status);

  // The outcome, unless the deadline passes first. A deadline of 0 takes no lock.
  std::optional<absl::Status> WaitUntil(control::DataPlane& plane, Nanos deadline);

 private:
  // Received data that is still to be copied to a GPU.
  struct Landing {
    std::byte* to = nullptr;
    std::span<const std::byte> data;
  };

  absl::Status Stage(std::span<collnet::Transfer> transfers);

  std::optional<collnet::Request> collective_;
  std::optional<collnet::Request> transfers_;
  std::unique_ptr<cuda::Streamer::Mark> mark_;
  std::vector<std::unique_ptr<std::byte[]>> staging_;
  std::vector<Landing> landings_;
};

}  // namespace weft::api

#endif  // WEFT_API_C_OPERATION_H_
