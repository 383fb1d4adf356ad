// libfabric's tcp neither shows its sockets nor has options for them.
#ifndef WEFT_TRANSPORT_FABRIC_TCP_SOCKETS_H_
#define WEFT_TRANSPORT_FABRIC_TCP_SOCKETS_H_

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "base/address.h"
#include "base/fd.h"

namespace weft::transport {

// The sockets that some epoll sets watch. It sees none if /proc is not mounted. Not thread-safe.
class TcpSockets {
 public:
  // Those of `descriptors` that are not epoll sets are passed over. Later calls need no descriptor.
  static absl::StatusOr<TcpSockets> Open(std::span<const int> descriptors);

  // The descriptors that any of these in the process sees. They may close at any moment, and the
  // numbers be used again, so they are only good for a look. Thread-safe.
  static std::vector<int> All();

  // It may be called again.
  void SetUp() const;
  // Makes the listener at `local`, and all that it accepted, read as closed. Returns how many
  // sockets there are in all.
  size_t StopReceiving(const base::Address& local) const;

 private:
  std::vector<int> Own() const;

  std::shared_ptr<const std::vector<base::Fd>> lists_;  // The sets' files in /proc. May be null.
};

}  // namespace weft::transport

#endif  // WEFT_TRANSPORT_FABRIC_TCP_SOCKETS_H_
