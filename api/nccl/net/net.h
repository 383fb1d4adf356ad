// ncclNet: the point-to-point connections of one NCCL communicator.
#ifndef WEFT_API_NCCL_NET_NET_H_
#define WEFT_API_NCCL_NET_NET_H_

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <deque>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "api/nccl/net/net_comm.h"
#include "api/nccl/net/net_port.h"
#include "api/nccl/runtime/monitor.h"
#include "api/nccl/runtime/runtime.h"

namespace weft::nccl {

class Net;

// One connection, on one progress loop.
struct Flow {
  Net& net;
  std::shared_ptr<NetPort> port;
  std::unique_ptr<NetComm> comm;
  int peer_index = 0;
};

// What NCCL holds as a listen, send or receive comm. A listener and the receiver that it accepts
// are one link, closed twice. Where one core or one TCP flow cannot fill the network it has several
// flows, which take its messages in turn.
struct Link {
  Net& net;
  size_t loop = 0;  // Of the first flow.
  std::deque<Flow> flows;
  size_t turn = 0;
  int holders = 1;
  size_t most_flows = 1;  // That this end can have.
  std::string dialled;    // The peer's handle, until connect has returned the link.
  Nanos deadline = transport::Loop::kNever;
};

// What regMr hands to NCCL: one for each flow.
using Registrations = std::vector<Registration*>;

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

  Monitor& monitor() const { return *monitor_; }
  // How many links NCCL will use side by side, to one peer.
  void SetChannels(int channels) { channels_ = std::max(1, channels); }

  static absl::StatusOr<Registrations*> Register(Link& link, const transport::Memory& memory);
  // On return nothing touches the memory for this link, and `registrations` are gone.
  static void Deregister(Link& link, Registrations* registrations);

  // Null means try again. One link's Posts come from one thread at a time.
  absl::StatusOr<Transfer*> Post(Link& link, std::span<std::byte> buffer,
                                 const Registrations* registrations, bool polled);
  // Null means that there is nothing to wait for.
  absl::StatusOr<Transfer*> Flush(Link& link, std::span<std::byte> buffer,
                                  const Registrations* registrations);
  // Whether the transfer is done; if so, its life has ended. Takes no lock unless it has failed.
  static absl::StatusOr<bool> Test(Transfer& transfer, int* bytes);

 private:
  // The ports of one device and direction.
  struct Shelf {
    struct Place {
      std::weak_ptr<NetPort> port;
      size_t loop = 0;
      int free_indices = 0;
    };

    std::vector<Place> places;  // One for each loop. Links take them in turn.
    int links = 0;
  };

  absl::StatusOr<Link*> AddLink(int device, bool sends);
  absl::StatusOr<std::shared_ptr<NetPort>> OpenPort(int device, bool sends, int peers, size_t loop);
  absl::StatusOr<Flow*> AddOwnFlow(Link& link, int device, bool sends);
  absl::StatusOr<bool> Dial(Link& link, int device);
  static absl::StatusOr<bool> AllConnected(const Link& link);
  void Drop(Link& link);
  absl::Status Spread(const absl::Status& cause);

  Runtime& runtime_;
  const std::shared_ptr<Monitor> monitor_;
  std::shared_ptr<Payoff> payoff_;  // Null with compression off.

  std::atomic<int> channels_{1};
  std::mutex mutex_;  // Taken before any loop's lock.
  std::list<Link> links_;
  std::map<std::pair<int, bool>, Shelf> shelves_;
  absl::Status status_;
  bool linger_ = true;

  agent::Agent::Registration on_failure_;
};

}  // namespace weft::nccl

#endif  // WEFT_API_NCCL_NET_NET_H_
