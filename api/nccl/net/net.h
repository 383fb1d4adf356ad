// ncclNet: the point-to-point connections of one NCCL communicator.
#ifndef WEFT_API_NCCL_NET_NET_H_
#define WEFT_API_NCCL_NET_NET_H_

#include <cstddef>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "api/nccl/net/net_comm.h"
#include "api/nccl/net/net_port.h"
#include "api/nccl/runtime/monitor.h"
#include "api/nccl/runtime/runtime.h"

namespace weft::nccl {

class Net;

// What NCCL holds as a listen, send or receive comm. A listener and the receiver that it accepts
// are one link, closed twice.
struct Link {
  Net& net;
  std::shared_ptr<NetPort> port;
  std::unique_ptr<NetComm> comm;
  int holders = 1;
  std::string dialled;  // The peer's handle, until connect has returned the link.
  Nanos deadline = transport::Loop::kNever;
};

// Thread-safe. Nothing waits for a peer, except that Close lingers briefly.
class Net {
 public:
  Net(Runtime& runtime, std::shared_ptr<Monitor> monitor);
  // Closes what NCCL left open: after an abort, listeners and connections that were being made.
  ~Net();

  absl::StatusOr<Link*> Listen(int device, void* handle);
  // Both return null until the connection is up.
  absl::StatusOr<Link*> Connect(int device, const void* handle);
  absl::StatusOr<Link*> Accept(Link& listener);
  void Close(Link& link);

  // Null means try again.
  absl::StatusOr<Transfer*> Post(Link& link, std::span<std::byte> buffer,
                                 const Registration* registration, bool polled);
  // Null means that there is nothing to wait for.
  absl::StatusOr<Transfer*> Flush(Link& link, std::span<std::byte> buffer,
                                  const Registration* registration);
  // Whether the transfer is done; if so, its life has ended. Takes no lock unless it has failed.
  static absl::StatusOr<bool> Test(Transfer& transfer, int* bytes);

 private:
  // The ports of one device and direction.
  struct Shelf {
    std::weak_ptr<NetPort> newest;
    int opened = 0;
    int free_indices = 0;
  };

  absl::StatusOr<std::pair<Link*, int>> AddLink(int device, bool sends);
  void Drop(Link& link);
  absl::Status Spread(const absl::Status& cause);

  Runtime& runtime_;
  const std::shared_ptr<Monitor> monitor_;

  std::mutex mutex_;  // Taken before any loop's lock.
  std::list<Link> links_;
  std::map<std::pair<int, bool>, Shelf> shelves_;
  absl::Status status_;
  bool linger_ = true;

  agent::Agent::Registration on_abort_;
};

}  // namespace weft::nccl

#endif  // WEFT_API_NCCL_NET_NET_H_
