#ifndef WEFT_COLLNET_CUDA_IPC_LANE_H_
#define WEFT_COLLNET_CUDA_IPC_LANE_H_

#include <cstddef>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "collnet/cuda/group_access.h"
#include "collnet/cuda/ipc_kernels.h"
#include "collnet/cuda/runtime.h"

namespace weft::cuda {

// Collectives between GPUs of one host. Each rank has an *area* of device memory that the others
// map, so any of the user's pointers will do. A round copies input into the area; then each rank
// reduces its slice straight from the peers' areas and writes the result to them; then each
// copies the result out. Barriers part the three. Not thread-safe.
class IpcLane {
 public:
  // A collective on the host. Every rank gets a lane, or every rank gets null and notes why.
  // `header` is as the GPU addresses it.
  static absl::StatusOr<std::unique_ptr<IpcLane>> Connect(const GroupAccess& group,
                                                          fifo::Header* header);

  // All ranks must have agreed on `signature` by the time that the stream gets here.
  absl::Status Enqueue(const Signature& signature, const std::byte* in, std::byte* out,
                       cudaStream_t stream) const;

 private:
  struct Card;

  IpcLane(int rank, int ranks, fifo::Header* header)
      : barrier_{.rank = rank, .ranks = ranks, .header = header} {}

  absl::Status Offer(Card& card);
  absl::Status Map(const std::vector<Card>& cards);
  std::byte* In(int rank) const;
  std::byte* Out(int rank) const;
  absl::Status Round(const Signature& signature, const std::byte* in, std::byte* out, size_t bytes,
                     cudaStream_t stream) const;

  BarrierJob barrier_;  // Its words start the areas.
  DeviceBuffer area_;
  std::vector<std::unique_ptr<void, Releaser<cudaIpcCloseMemHandle>>> mapped_;
};

}  // namespace weft::cuda

#endif  // WEFT_COLLNET_CUDA_IPC_LANE_H_
