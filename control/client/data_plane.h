#ifndef WEFT_CONTROL_CLIENT_DATA_PLANE_H_
#define WEFT_CONTROL_CLIENT_DATA_PLANE_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "base/fd.h"
#include "base/signature.h"
#include "collnet/agent/messages.h"
#include "collnet/group_options.h"
#include "collnet/request.h"
#include "control/client/rendezvous.h"
#include "metrics/page/group_recorder.h"

namespace weft::control {

struct PlaneOptions {
  RendezvousOptions rendezvous;  // Without a contact.
  bool mapped_lanes = true;
  Nanos peer_timeout = 0;
  collnet::ReducerUse reducers = collnet::ReducerUse::kAuto;
  collnet::Compression compression = collnet::Compression::kOff;
  // Leases for a group that has no coordinator of its own. May be empty.
  std::function<std::shared_ptr<void>(const agent::LeaseRequest& request,
                                      collnet::NewsHandler handler)>
      relay_lease;
};

// What runs one rank's collectives: progress threads in this process, or in its sidecar.
//
// Call Meet, then Connect. From then on it is thread-safe; Abort is so from the start. Recorders
// must outlive it. The methods without a comment are as on Communicator.
class DataPlane {
 public:
  struct Connected {
    bool one_host = false;
    std::vector<std::string> lanes;
  };

  virtual ~DataPlane() = default;

  // Blocks until all ranks have met, and returns the group's id.
  virtual absl::StatusOr<uint64_t> Meet() = 0;
  virtual absl::StatusOr<Connected> Connect(metrics::GroupRecorder& recorder) = 0;

  // Not OK if it is of a release that lacks that call.
  virtual absl::Status CheckKnown(Kind /*kind*/) const { return absl::OkStatus(); }
  virtual absl::Status Run(const Signature& signature, const void* in, void* out) = 0;
  virtual absl::Status Start(const Signature& signature, const void* in, void* out,
                             collnet::Request& request) = 0;
  virtual absl::Status Exchange(std::span<const collnet::Transfer> transfers,
                                collnet::Request& request, bool waits) = 0;
  virtual void ObservePairs(metrics::GroupRecorder& recorder) = 0;
  virtual void WaitUntil(const collnet::Request& request, Nanos deadline) = 0;
  virtual absl::StatusOr<void*> Allocate(size_t bytes) = 0;
  virtual absl::Status Free(void* pointer) = 0;
  // Once: starts a proxy for a GPU's steps. Returns what fifo::End::Open takes.
  virtual absl::StatusOr<base::Fd> OpenGpuFifo(metrics::GroupRecorder& steps) = 0;

  virtual absl::Status status() = 0;
  virtual void Abort(std::string_view reason) = 0;
  virtual void Close() = 0;
};

}  // namespace weft::control

#endif  // WEFT_CONTROL_CLIENT_DATA_PLANE_H_
