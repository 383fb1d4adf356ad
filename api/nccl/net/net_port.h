#ifndef WEFT_API_NCCL_NET_NET_PORT_H_
#define WEFT_API_NCCL_NET_NET_PORT_H_

#include <atomic>
#include <climits>
#include <cstddef>
#include <list>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "api/nccl/net/net_comm.h"
#include "api/nccl/runtime/monitor.h"
#include "transport/loop/mailbox.h"
#include "transport/loop/task.h"
#include "transport/network.h"
#include "transport/port/worker.h"

namespace weft::nccl {

// A port that carries comms of one direction, for one NCCL communicator, and the memory that
// is registered with it. Thread-safe, but one comm's Posts come from one thread at a time.
//
// The comms share a fate. Only closing the endpoint makes a provider let go of a buffer, so the
// first comm that fails takes the others along; NCCL cannot go on after an error anyway.
class NetPort final : private transport::Task {
 public:
  // NCCL's test reports a size as an int.
  static constexpr size_t kMaxMessageBytes = INT_MAX;

  struct Options {
    size_t device = 0;  // As in PortOptions.
    bool device_memory = false;
    int peers = 1;
    bool sends = false;
    bool spins = false;              // Even between the packets of a large message.
    std::shared_ptr<Payoff> payoff;  // Of the communicator. Null turns the codec off.
    uint32_t mbps = 0;               // What each of its connections should carry.
    Nanos peer_timeout = 0;
  };

  static absl::StatusOr<std::shared_ptr<NetPort>> Open(std::shared_ptr<transport::Worker> worker,
                                                       std::shared_ptr<Monitor> monitor,
                                                       const Options& options);
  // Every comm must have been closed.
  ~NetPort() override;

  const std::string& handle() const { return handle_; }
  absl::Status status();

  // Both put `comm`, which stays in place until Close, at a peer index that was never used.
  // They fill in the first two fields of `hello`.
  absl::Status Dial(NetComm& comm, int peer_index, const transport::Contact& peer, int index_there,
                    Hello hello);
  absl::Status Accept(NetComm& comm, int peer_index, Hello hello);
  // The peer's hello, once it has connected. It is an error if it has not by `deadline`.
  absl::StatusOr<std::optional<Hello>> Connected(const NetComm& comm, Nanos deadline);
  // Waits until `deadline` at most for the peer to have what was sent. Returns whether it has.
  bool Close(NetComm& comm, Nanos deadline);

  // Memory that is registered already is shared: NCCL gives one buffer to many comms.
  absl::StatusOr<Registration*> Register(const transport::Memory& memory);
  // On return nothing touches the memory for `comm`. Fails the port if that is what it takes.
  void Deregister(const NetComm& comm, Registration& registration);

  // Null means try again. `registration` may be null for an empty buffer. It never waits
  // for the loop, which may be in a long copy while NCCL has other connections to serve.
  absl::StatusOr<Transfer*> Post(NetComm& comm, std::span<std::byte> buffer,
                                 const Registration* registration, bool polled);

  // Done once what has been received into `buffer` is visible to the GPU. Null if it is already.
  absl::StatusOr<Transfer*> Flush(std::span<std::byte> buffer, const Registration* registration);
  // As on Connection, for one of its comms.
  std::vector<std::string> Lanes(const NetComm& comm);

  // Tells the peers why, closes the endpoint and fails every transfer. Only the first call counts.
  void Fail(const absl::Status& cause);

 private:
  NetPort(std::shared_ptr<transport::Worker> worker, std::shared_ptr<Monitor> monitor,
          const Options& options);

  bool Poll() override;
  void Tick() override;
  transport::Pace pace() const override;
  void PrepareSleep(transport::SleepPlan& plan) override { posts_.PrepareSleep(plan); }
  void OnOutOfMemory() override;
  bool TakePosts();
  void AddPeer(NetComm& comm, std::unique_ptr<transport::Connection> connection, Hello hello);
  void Check(const NetComm& comm);
  void FailLocked(const absl::Status& cause);

  const std::shared_ptr<transport::Worker> worker_;
  const std::shared_ptr<Monitor> monitor_;
  const Options options_;
  std::string handle_;
  std::list<Registration> registrations_;
  std::optional<BounceBuffers> bounce_buffers_;
  std::unique_ptr<transport::Port> port_;  // Null once `status_` is not OK.
  absl::Status status_;
  std::atomic<bool> failed_{false};
  std::vector<NetComm*> comms_;
  transport::Mailbox<NetComm*> posts_;  // One for each transfer that was prepared.
  uint64_t events_ = 0;
};

}  // namespace weft::nccl

#endif  // WEFT_API_NCCL_NET_NET_PORT_H_
