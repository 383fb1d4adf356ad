// The seam between channels and a fabric: libfabric in production, a fake in the simulation.
// Everything here belongs to one progress loop.
#ifndef WEFT_TRANSPORT_CHANNEL_LANE_H_
#define WEFT_TRANSPORT_CHANNEL_LANE_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

namespace weft::transport {

// A place in a peer's registered memory. Adding to `address` moves within the region.
struct RemoteBuffer {
  uint64_t address = 0;
  uint64_t key = 0;
};

// A registration of memory that it does not own. The memory must outlive it.
class Region {
 public:
  virtual ~Region() = default;
  // How a peer addresses `pointer`, which lies in the region.
  virtual RemoteBuffer Remote(const void* pointer) const = 0;
};

// A *rail* is one of a port's endpoints: a device, or one of several TCP flows on a device. Keys
// and descriptors belong to one rail, so memory is registered with each.
inline constexpr size_t kMaxRails = 16;
// A port may open this many more, for peers that only another of its addresses reaches.
inline constexpr size_t kMaxExtraRails = 4;
using Regions = std::vector<std::shared_ptr<Region>>;

// Memory to register. The CPU may not touch a device's.
struct Memory {
  std::span<std::byte> bytes;
  bool device = false;
  int dmabuf = -1;  // A descriptor for device memory, and where `bytes` start in it.
  uint64_t dmabuf_offset = 0;
};

enum class CopyState : uint8_t { kPending, kDone, kFailed };

// One way to one peer. It keeps no order, and may lose anything without a word. But a write that
// has been done for a whole tick is not overtaken by a later message: it has landed, or never will.
class Lane {
 public:
  static constexpr size_t kMaxMessageBytes = 48;
  // The rest of a completion's 32 bits names the sender.
  static constexpr int kImmediateBits = 21;

  // Called while the lane's endpoint is polled, never from inside a post.
  class Listener {
   public:
    virtual ~Listener() = default;
    virtual void OnMessage(std::span<const std::byte> message) = 0;
    // All the bytes of the write that carried `immediate` are in place.
    virtual void OnImmediate(uint32_t immediate) = 0;
    // The lane has let go of a write's source, whether or not the write arrived.
    virtual void OnWriteDone(uint64_t token) = 0;
  };

  struct WriteArgs {
    const Region* region = nullptr;
    std::span<const std::byte> source;  // Not empty.
    RemoteBuffer target;
    uint32_t immediate = 0;
    uint64_t token = 0;
    // Be done only once the write has landed or never will.
    bool confirm = false;
    // Unregistered bytes that follow `source`. Only on a lane that gathers.
    std::span<const std::byte> tail;
  };

  virtual ~Lane() = default;

  // The lanes to one peer share a listener. Null drops later events.
  virtual void SetListener(Listener* listener) = 0;
  virtual bool gathers() const { return false; }
  // Both return false to mean "try later". Send copies the message.
  virtual bool Send(std::span<const std::byte> message) = 0;
  virtual bool Write(const WriteArgs& write) = 0;
};

// A lane and the rails at its ends. The lane is null if a rail could not be opened.
struct Route {
  Lane* lane = nullptr;
  uint8_t rail = 0;
  uint8_t rail_there = 0;
};

}  // namespace weft::transport

#endif  // WEFT_TRANSPORT_CHANNEL_LANE_H_
