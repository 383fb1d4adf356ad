#ifndef WEFT_TRANSPORT_CHANNEL_MAPPED_CHANNEL_H_
#define WEFT_TRANSPORT_CHANNEL_MAPPED_CHANNEL_H_

#include <array>
#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <vector>

#include "absl/status/statusor.h"
#include "base/fd.h"
#include "base/memory.h"
#include "transport/channel/channel.h"
#include "transport/loop/loop.h"

namespace weft::transport {

// A channel to a peer on the same host. The rings are in a memfd that both map. A Unix socket
// carries the descriptors of lent allocations, and wakes a peer that sleeps.
//
// Records are published in *batches*, by a stamp in the first one's prefix. The receiver watches
// the place where the next batch will start, so a small record and its flag cross between the cores
// as one cache line. A stamp is the batch's stream offset under a random 64-bit key, which tells it
// from the data that an earlier lap left there.
class MappedChannel final : public Channel, private Loop::Watcher {
 public:
  // The size of the memfd, which the dialling end makes.
  static size_t MemoryBytes(const Geometry& geometry);

  // `loop` must outlive the channel.
  static absl::StatusOr<std::unique_ptr<MappedChannel>> Create(Loop& loop, base::Fd socket,
                                                               const base::Fd& memfd,
                                                               const Geometry& geometry,
                                                               bool dialled);
  // Takes back all that was lent.
  ~MappedChannel() override;

  SharedBuffer Lend(const Allocation& allocation, const std::byte* data) override;
  void Forget(uint64_t id) override;
  std::byte* Borrow(SharedBuffer buffer, size_t bytes) override;
  bool Revoked() const override;

  // Asks the peer to ring when it next publishes anything.
  void PrepareSleep();
  void Tick();

 private:
  // What one end publishes. Each line has one writer, except that a ringer clears `asleep`.
  struct Side {
    alignas(128) std::array<std::atomic<uint64_t>, kStreams> released;
    alignas(128) std::atomic<uint32_t> asleep;
    std::atomic<uint32_t> closed;
    std::atomic<uint64_t> key;  // The dialling end's serves both.
  };
  struct Prefix {
    uint32_t record_bytes;
    std::atomic<uint32_t> batch_bytes;  // These two are set in a batch's first record.
    std::atomic<uint64_t> stamp;
  };

  MappedChannel(Loop& loop, base::Fd socket, base::Mapping memory, const Geometry& geometry,
                bool dialled);

  void Publish() override;
  void RefreshArrived(int stream) override;
  void RefreshReusable(int stream) override;
  void OnReady(int fd) override;

  Loop& loop_;
  const base::Fd socket_;
  const base::Mapping memory_;
  Side& mine_;
  Side& theirs_;
  const uint64_t key_;
  std::array<uint64_t, kStreams> published_{};
  uint64_t prefetched_ = 0;
  std::set<uint64_t> lent_;
  std::vector<uint64_t> forgotten_;  // The socket was full.
  std::map<uint64_t, base::Mapping> borrowed_;
};

}  // namespace weft::transport

#endif  // WEFT_TRANSPORT_CHANNEL_MAPPED_CHANNEL_H_
