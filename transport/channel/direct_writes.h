#ifndef WEFT_TRANSPORT_CHANNEL_DIRECT_WRITES_H_
#define WEFT_TRANSPORT_CHANNEL_DIRECT_WRITES_H_

#include <cstddef>
#include <cstdint>
#include <span>

#include "metrics/group_observer.h"
#include "transport/channel/arrivals.h"
#include "transport/channel/lane.h"
#include "transport/channel/send_queue.h"

namespace weft::transport {

// Writes from one end's registered memory straight into the other's, which NCCL's net uses. They
// share a fabric channel's lanes and acks, and are unordered with its streams. Each end numbers its
// writes from 0. Belongs to the channel.
class DirectWrites {
 public:
  // All are the channel's.
  DirectWrites(SendQueue& queue, const Arrivals& arrivals, metrics::Traffic& traffic, bool& dirty)
      : queue_(queue), arrivals_(arrivals), traffic_(traffic), dirty_(dirty) {}

  // Writes `source` at the channel's next Flush, `offset` bytes past `targets`, which has the place
  // for each of the peer's rails. `source` is not empty. All three stay until done() passes this
  // write's number or the port has been destroyed.
  void Write(const Regions& regions, std::span<const std::byte> source, const RemoteBuffer* targets,
             uint64_t offset) {
    queue_.Push({queue_.end(), queue_.end() + 1, source, &regions, targets, offset});
    traffic_.sent_bytes += source.size();
    dirty_ = true;
  }
  // How many of this end's writes, counted from the first, the peer has whole.
  uint64_t done() const { return queue_.finished(); }
  // How many of the peer's writes, counted from the first, are whole here.
  uint64_t arrived() const { return arrivals_.position(); }

  // What to cut a message into. It is the same at both ends. Even on one lane a huge message is
  // cut, so that acks keep coming.
  size_t stripe_bytes() const { return striped_ ? 64 << 10 : 4 << 20; }
  void SetLaneCount(size_t lanes) { striped_ = lanes > 1; }

 private:
  SendQueue& queue_;
  const Arrivals& arrivals_;
  metrics::Traffic& traffic_;
  bool& dirty_;
  bool striped_ = false;
};

}  // namespace weft::transport

#endif  // WEFT_TRANSPORT_CHANNEL_DIRECT_WRITES_H_
