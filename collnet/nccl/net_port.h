#ifndef WEFT_COLLNET_NCCL_NET_PORT_H_
#define WEFT_COLLNET_NCCL_NET_PORT_H_

#include <climits>
#include <cstddef>
#include <list>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "collnet/nccl/monitor.h"
#include "collnet/nccl/stream.h"
#include "transport/network.h"
#include "transport/task.h"
#include "transport/worker.h"

namespace weft::nccl {

// A port whose seats carry streams of one direction, for one NCCL communicator, and the memory that
// is registered with it. Thread-safe: every method takes the loop's lock.
//
// The streams share a fate. Only closing the endpoint makes a provider let go of a buffer, so the
// first stream that fails takes the others along; NCCL cannot go on after an error anyway.
class NetPort final : private transport::Task {
 public:
  // NCCL's test reports a size as an int.
  static constexpr size_t kMaxMessageBytes = INT_MAX;

  struct Options {
    size_t device = 0;  // As in PortOptions.
    bool device_memory = false;
    int seats = 1;
    bool sends = false;
    Nanos peer_timeout = 0;
  };

  static absl::StatusOr<std::shared_ptr<NetPort>> Open(std::shared_ptr<transport::Worker> worker,
                                                       std::shared_ptr<Monitor> monitor,
                                                       const Options& options);
  // Every stream must have been closed.
  ~NetPort() override;

  const std::string& handle() const { return handle_; }
  absl::Status status();

  // Both put `stream`, which stays in place until Close, in a seat that was never used.
  absl::Status Dial(Stream& stream, int seat, const transport::Contact& peer, int seat_there);
  absl::Status Accept(Stream& stream, int seat);
  // Whether it has connected. It is an error if it has not by `deadline`.
  absl::StatusOr<bool> Connected(const Stream& stream, Nanos deadline);
  // Waits until `deadline` at most for the peer to have what was sent. Returns whether it has.
  bool Close(Stream& stream, Nanos deadline);

  // Memory that is registered already is shared: NCCL gives one buffer to many streams.
  absl::StatusOr<Registration*> Register(const transport::Memory& memory);
  // On return nothing touches the memory for `stream`. Fails the port if that is what it takes.
  void Deregister(const Stream& stream, Registration& registration);

  // Null means try again. `registration` may be null for an empty buffer.
  absl::StatusOr<Transfer*> Post(Stream& stream, std::span<std::byte> buffer,
                                 const Registration* registration, bool polled);

  // Done once what has been received into `buffer` is visible to the GPU. Null if it is already.
  absl::StatusOr<Transfer*> Flush(std::span<std::byte> buffer, const Registration* registration);
  // As on Connection, for one of its streams.
  std::vector<std::string> Lanes(const Stream& stream);

  // Tells the peers why, closes the endpoint and fails every transfer. Only the first call counts.
  void Fail(const absl::Status& cause);

 private:
  NetPort(std::shared_ptr<transport::Worker> worker, std::shared_ptr<Monitor> monitor,
          const Options& options);

  bool Poll() override;
  void Tick() override;
  void Seat(Stream& stream, std::unique_ptr<transport::Connection> connection);
  void Check(const Stream& stream);
  void FailLocked(const absl::Status& cause);

  const std::shared_ptr<transport::Worker> worker_;
  const std::shared_ptr<Monitor> monitor_;
  const Options options_;
  std::string handle_;
  std::list<Registration> registrations_;
  std::optional<Landing> landing_;
  std::unique_ptr<transport::Port> port_;  // Null once `status_` is not OK.
  absl::Status status_;
  std::vector<Stream*> streams_;
  uint64_t events_ = 0;
};

}  // namespace weft::nccl

#endif  // WEFT_COLLNET_NCCL_NET_PORT_H_
