#ifndef WEFT_TRANSPORT_CHANNEL_CHANNEL_H_
#define WEFT_TRANSPORT_CHANNEL_CHANNEL_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <utility>

#include "absl/status/status.h"
#include "metrics/group_observer.h"
#include "transport/channel/shared_heap.h"

namespace weft::transport {

inline constexpr int kStreams = 2;

// The sizes of a channel's rings, by stream: powers of two from 4 KiB to kMaxRingBytes.
struct Geometry {
  static constexpr uint32_t kMaxRingBytes = 8 << 20;

  std::array<uint32_t, kStreams> send{};
  std::array<uint32_t, kStreams> receive{};

  // As the other end sees it.
  Geometry Mirrored() const { return {receive, send}; }
  size_t send_bytes() const { return size_t{send[0]} + send[1]; }
  size_t receive_bytes() const { return size_t{receive[0]} + receive[1]; }
  bool operator==(const Geometry&) const = default;
};

// Two reliable, ordered streams of records to one peer, and two from it. One stream never waits for
// the other. Belongs to one progress loop.
//
// Each stream is a ring of slots in the receiver's memory. The sender builds a record in place, the
// receiver reads it in place, and releasing it gives the sender credit for those bytes. A *stream
// offset* is a position in a stream, in bytes since it began. Subclasses move the rings' contents.
class Channel {
 public:
  // Records start 32 bytes past a cache line, so a 32-byte header leaves a payload aligned.
  static constexpr size_t kPrefixBytes = 32;
  static constexpr size_t kAlignment = 64;
  // A record's prefix starts with its size, or with this for "go on at the ring's start". The rest
  // of the prefix is the subclass's.
  static constexpr uint32_t kWrap = 0xffffffff;

  // The largest record that a ring always makes room for: a quarter of it, and a header.
  static constexpr size_t MaxRecord(size_t ring_bytes) { return ring_bytes / 4 + 96; }
  // What a record takes of its ring.
  static constexpr size_t Footprint(size_t bytes) {
    return (kPrefixBytes + bytes + kAlignment - 1) / kAlignment * kAlignment;
  }

  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;
  virtual ~Channel() = default;

  // Where to build the next record, of up to `bytes`, or null if there is no credit. It replaces
  // the stream's last reservation.
  std::byte* Reserve(int stream, size_t bytes);
  // Queues the record that was reserved last, which is not empty and no larger than was reserved.
  // Returns the stream offset after it.
  uint64_t Commit(int stream, size_t bytes);
  // Ends the record just committed with `data`, which may be read only later. So it must stay as it
  // is until the peer has answered this record, or the port has been destroyed. `to` is its place.
  virtual void Attach(int /*stream*/, std::byte* to, std::span<const std::byte> data) {
    std::memcpy(to, data.data(), data.size());
  }
  // The stream offset after the last record that was committed.
  uint64_t committed(int stream) const { return out_[stream].committed; }
  // Whether the peer has released everything before `offset`. Prompt only after its ReleaseNow.
  bool Released(int stream, uint64_t offset);

  // The next record, or nothing.
  std::span<const std::byte> Peek(int stream);
  // Moves past the record just peeked, which stays readable. Returns the stream offset after it.
  uint64_t Skip(int stream);
  // Gives back the slots before `offset`. The peer hears of it in batches, or at once.
  void Release(int stream, uint64_t offset);
  void ReleaseNow(int stream, uint64_t offset);
  // For when nothing more is expected: the peer need not hear of it before the next Expect.
  void ReleaseLater(int stream, uint64_t offset) { in_[stream].released = offset; }
  void Expect(int stream);

  // Sends what was committed or released. Call it after each batch.
  void Flush() {
    if (dirty_) Publish();
  }

  // Whether closing now would lose nothing. If not, asks the peer to confirm what it has.
  virtual bool Drain() { return true; }

  // Whether the two ends can use each other's memory in place.
  bool lends() const { return kind_ == metrics::LaneKind::kMapped; }
  // Lets the peer use `data`, in `allocation`, in place. Returns no buffer if it cannot.
  virtual SharedBuffer Lend(const Allocation& /*allocation*/, const std::byte* /*data*/) {
    return {};
  }
  // Makes the peer unmap an allocation, if it was ever lent.
  virtual void Forget(uint64_t /*id*/) {}
  // Maps what the peer lent. Null means that the channel has failed.
  virtual std::byte* Borrow(SharedBuffer /*buffer*/, size_t /*bytes*/) { return nullptr; }
  // Whether the peer has taken its memory back. Check it after reading, before using the result.
  virtual bool Revoked() const { return false; }

  metrics::LaneKind kind() const { return kind_; }
  const metrics::Traffic& traffic() const { return traffic_; }
  // Counts bytes that the peer or this end used in place.
  void CountInPlace(uint64_t sent, uint64_t received) {
    traffic_.sent_bytes += sent;
    traffic_.received_bytes += received;
  }
  // Not OK once the peer has broken the protocol or memory could not be mapped.
  const absl::Status& status() const { return status_; }

 protected:
  struct Outbound {
    std::byte* ring = nullptr;
    uint64_t size = 0;
    uint64_t committed = 0;
    uint64_t reserved = 0;  // Where the next record starts.
    uint64_t reusable = 0;  // Slots before this offset may be written again.
    bool stalled = false;
  };
  struct Inbound {
    std::byte* ring = nullptr;
    uint64_t size = 0;
    uint64_t arrived = 0;
    uint64_t read = 0;
    uint64_t released = 0;
    uint64_t told = 0;  // The last `released` that went to the peer.
    uint32_t peeked = 0;
  };

  // Each area holds stream 0's ring, then stream 1's, and must outlive the channel.
  Channel(metrics::LaneKind kind, const Geometry& geometry, std::byte* send_area,
          std::byte* receive_area);

  // Sends committed records, and `released` if `owes_credit_`. Clears `dirty_` when all has gone.
  virtual void Publish() = 0;
  // These bring `arrived` and `reusable` up to date, for a subclass that has no events to do it.
  virtual void RefreshArrived(int /*stream*/) {}
  virtual void RefreshReusable(int /*stream*/) {}

  void Fail(absl::Status status) { status_.Update(std::move(status)); }

  std::array<Outbound, kStreams> out_;
  std::array<Inbound, kStreams> in_;
  bool dirty_ = false;
  bool owes_credit_ = false;
  metrics::Traffic traffic_;

 private:
  // Records are contiguous, so one that would cross the ring's end starts the next lap instead.
  static uint64_t Place(uint64_t offset, uint64_t footprint, uint64_t ring_bytes) {
    const uint64_t left = ring_bytes - (offset & (ring_bytes - 1));
    return footprint <= left ? offset : offset + left;
  }
  void RefuseRecord();

  const metrics::LaneKind kind_;
  absl::Status status_;
};

// These are inline because a small collective is little else.

inline std::byte* Channel::Reserve(int stream, size_t bytes) {
  Outbound& out = out_[stream];
  const uint64_t start = Place(out.committed, Footprint(bytes), out.size);
  const uint64_t end = start + Footprint(bytes);
  if (end > out.reusable + out.size) {
    RefreshReusable(stream);
    if (end > out.reusable + out.size) {
      if (!std::exchange(out.stalled, true)) ++traffic_.credit_stalls;
      return nullptr;
    }
  }
  out.stalled = false;
  out.reserved = start;
  return out.ring + (start & (out.size - 1)) + kPrefixBytes;
}

inline uint64_t Channel::Commit(int stream, size_t bytes) {
  Outbound& out = out_[stream];
  // Not placed again: a shorter record might fit before the wrap, where it was not built.
  const uint64_t start = out.reserved;
  if (start != out.committed) {
    std::memcpy(out.ring + (out.committed & (out.size - 1)), &kWrap, sizeof(kWrap));
  }
  const auto size = static_cast<uint32_t>(bytes);
  std::memcpy(out.ring + (start & (out.size - 1)), &size, sizeof(size));
  traffic_.sent_bytes += bytes;
  dirty_ = true;
  return out.committed = start + Footprint(bytes);
}

inline bool Channel::Released(int stream, uint64_t offset) {
  if (out_[stream].reusable < offset) RefreshReusable(stream);
  return out_[stream].reusable >= offset;
}

inline std::span<const std::byte> Channel::Peek(int stream) {
  Inbound& in = in_[stream];
  if (in.read >= in.arrived) RefreshArrived(stream);
  while (in.read < in.arrived) {
    const uint64_t slot = in.read & (in.size - 1);
    std::memcpy(&in.peeked, in.ring + slot, sizeof(in.peeked));
    if (in.peeked == kWrap) {
      in.read += in.size - slot;
      continue;
    }
    const uint64_t footprint = Footprint(in.peeked);
    if (in.peeked == 0 || footprint > in.size - slot || footprint > in.arrived - in.read) {
      RefuseRecord();
      break;
    }
    return {in.ring + slot + kPrefixBytes, in.peeked};
  }
  return {};
}

inline uint64_t Channel::Skip(int stream) {
  Inbound& in = in_[stream];
  traffic_.received_bytes += in.peeked;
  return in.read += Footprint(in.peeked);
}

inline void Channel::Release(int stream, uint64_t offset) {
  ReleaseLater(stream, offset);
  Expect(stream);
}

inline void Channel::Expect(int stream) {
  const Inbound& in = in_[stream];
  // Just over a quarter untold, so that the largest record alone is not worth a message, still
  // leaves room for another and the gap before a wrap.
  if (in.released - in.told > in.size / 4 + in.size / 64) dirty_ = owes_credit_ = true;
}

inline void Channel::ReleaseNow(int stream, uint64_t offset) {
  in_[stream].released = offset;
  dirty_ = owes_credit_ = true;
}

}  // namespace weft::transport

#endif  // WEFT_TRANSPORT_CHANNEL_CHANNEL_H_
