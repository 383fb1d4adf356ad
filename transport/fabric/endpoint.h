#ifndef WEFT_TRANSPORT_FABRIC_ENDPOINT_H_
#define WEFT_TRANSPORT_FABRIC_ENDPOINT_H_

#include <rdma/fabric.h>
#include <rdma/fi_endpoint.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "transport/fabric/domain.h"
#include "transport/lane.h"
#include "transport/os/memory.h"
#include "transport/task.h"

namespace weft::transport {

// A libfabric RDM endpoint, with a lane to each seat. Belongs to one progress loop.
//
// It uses only what every provider has: small untagged sends into posted buffers, and RMA writes
// with one iov. A notice normally rides on its write as completion data. If the write is larger
// than the provider takes, or the provider has no such data, the leading pieces are confirmed
// before the last piece, or a message, carries the notice.
class Endpoint {
 public:
  // `completions` is the most that peers together may have on their way here.
  static absl::StatusOr<std::unique_ptr<Endpoint>> Open(Domain& domain, int seats,
                                                        size_t completions);
  // On return the provider touches no memory.
  ~Endpoint();

  const std::string& address() const { return address_; }
  // Equal on endpoints that can talk to each other.
  std::string Protocol() const;

  // The lane lives as long as the endpoint. `seat_there` is this end's seat at the peer.
  absl::StatusOr<Lane*> AddLane(int seat, std::string_view address, int seat_there);
  absl::StatusOr<std::unique_ptr<FabricRegion>> Register(std::span<std::byte> memory,
                                                         uint64_t access);

  // Delivers completions to the lanes' listeners. Returns whether there were any.
  bool Poll();
  void PrepareSleep(SleepPlan& plan);

 private:
  class SeatLane;

  // A small message as it travels.
  struct Envelope {
    uint32_t sender;  // The seat and, if `bytes` is 0, a notice: as in completion data.
    uint32_t bytes;
    std::array<std::byte, Lane::kMaxMessageBytes> message;
  };
  // Operations live in registered memory, so that an envelope needs no other buffer.
  struct Operation {
    enum class Kind : uint8_t { kReceive, kSend, kWrite };
    fi_context2 context;  // First, so that a completion's context is the operation.
    Kind kind;
    bool noticed;  // The piece in flight is the last.
    SeatLane* lane;
    Lane::WriteArgs write;  // What is left to post.
    Envelope envelope;
  };

  explicit Endpoint(Domain& domain);

  absl::Status OpenObjects(int seats, size_t completions);
  absl::Status PostReceives(size_t receives, size_t transmits);
  bool Start(const Operation& operation);
  ssize_t Post(Operation& operation);
  ssize_t PostWrite(Operation& operation);
  void Continue(Operation& operation);
  void Complete(Operation& operation, bool ok);
  Lane::Listener* ListenerFor(uint32_t sender) const;
  void ReadError();

  Domain& domain_;
  os::Mapping operations_;
  std::unique_ptr<FabricRegion> operations_region_;
  std::vector<std::weak_ptr<Registration>> bound_;
  Fid<fid_cq> cq_;
  Fid<fid_av> av_;
  Fid<fid_ep> endpoint_;
  int wait_fd_ = -1;  // The completion queue's, if it has one.
  std::string address_;
  size_t max_write_bytes_ = 0;
  bool has_completion_data_ = false;
  std::vector<std::unique_ptr<SeatLane>> lanes_;
  std::vector<Operation*> free_;
  std::vector<Operation*> refused_;  // Receives and later pieces that the provider had no room for.
};

}  // namespace weft::transport

#endif  // WEFT_TRANSPORT_FABRIC_ENDPOINT_H_
