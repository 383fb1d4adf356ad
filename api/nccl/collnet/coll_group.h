// ncclCollNet: one head rank's end of a group that has one member on each node.
#ifndef WEFT_API_NCCL_COLLNET_COLL_GROUP_H_
#define WEFT_API_NCCL_COLLNET_COLL_GROUP_H_

#include <cstddef>
#include <deque>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "api/nccl/collnet/extent.h"
#include "api/nccl/runtime/monitor.h"
#include "api/nccl/runtime/runtime.h"
#include "collnet/communicator.h"

namespace weft::nccl {

// NCCL answers a failed listen or connect by leaving CollNet on that node alone, and the job then
// hangs. So neither fails here: the group keeps the error, and returns it from every collective.
//
// Setup is for one thread at a time. Collectives, Test and Deregister are thread-safe.
class CollGroup {
 public:
  // What NCCL holds as a request: one collective, or one for each part of an extent.
  struct Call {
    CollGroup& group;
    std::deque<collnet::Request> requests;  // Only grows, since the group points into it.
    size_t parts = 0;                       // How many are in use. They finish in order.
    std::span<const std::byte> whole;
    // NCCL pads a call with whatever its send area held, which would set the scale of int8's last
    // block. So under int8 each call leaves zeros there.
    std::vector<std::span<std::byte>> to_clear;
    const std::byte* other = nullptr;  // The call's second buffer.

    bool done() const { return parts == 0 || requests[parts - 1].done(); }
  };
  using Memory = std::span<const std::byte>;
  // What a forecast needs. The region's size says how much NCCL keeps in flight.
  struct Prospect {
    collnet::Cluster cluster;
    size_t region_bytes = 0;
  };

  // Listens, and fills `handle`.
  CollGroup(Runtime& runtime, std::shared_ptr<Monitor> monitor, int device, void* handle);
  ~CollGroup();

  Monitor& monitor() const { return *monitor_; }

  // Blocks until the nodes have agreed on a plan, as Communicator::Join does.
  void Connect(std::span<void* const> handles, int rank);

  // Once memory is registered, on the node that chooses whether CollNet is used.
  std::optional<Prospect> prospect();
  Runtime& runtime() const { return runtime_; }
  void DismissReducers() { communicator_->DismissReducers(); }

  // The group stages all data, so the provider never sees this memory.
  Memory* Register(Memory memory);
  // On return nothing touches the memory. Aborts the group if that is what it takes.
  void Deregister(const Memory* memory);

  // Never "try again": NCCL stops testing a group while it retries. A progress thread runs them.
  absl::StatusOr<Call*> Allreduce(const void* in, void* out, size_t count, DataType type,
                                  ReduceOp op);
  // `whole` holds the extent, and `mine` starts at this rank's first byte of it, if it has any.
  // `signature` gives the kind, type and op.
  absl::StatusOr<Call*> RunExtent(Signature signature, const Extent& extent, void* whole,
                                  void* mine);
  // Whether the call is done; if so, its life has ended. Takes no lock until then.
  static absl::StatusOr<bool> Test(Call& call, int* bytes);

 private:
  absl::Status Join(std::span<void* const> handles, int rank);
  absl::Status Survey(int rank);
  bool int8() const { return runtime_.settings().compression == collnet::Compression::kInt8; }
  // Records an error of the group, and words it for a user of NCCL.
  absl::Status Explain(const absl::Status& status);
  absl::StatusOr<Call*> Post(Memory whole, const void* other, auto start);
  absl::Status Start(Call& call, const Signature& signature, const void* in, void* out);

  Runtime& runtime_;
  const std::shared_ptr<Monitor> monitor_;
  const int device_;
  std::unique_ptr<metrics::GroupRecorder> recorder_;
  std::unique_ptr<collnet::Communicator> communicator_;

  agent::Agent::Registration on_failure_;
  absl::Status status_;
  int rank_ = 0;
  int size_ = 0;

  std::mutex mutex_;
  std::optional<collnet::Cluster> cluster_;
  std::list<Memory> registered_;
  std::deque<Call> calls_;
  std::vector<Call*> free_;
};

}  // namespace weft::nccl

#endif  // WEFT_API_NCCL_COLLNET_COLL_GROUP_H_
