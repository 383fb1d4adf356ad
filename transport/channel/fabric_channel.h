#ifndef WEFT_TRANSPORT_CHANNEL_FABRIC_CHANNEL_H_
#define WEFT_TRANSPORT_CHANNEL_FABRIC_CHANNEL_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "base/clock.h"
#include "transport/channel/arrivals.h"
#include "transport/channel/channel.h"
#include "transport/channel/direct_writes.h"
#include "transport/channel/frame_format.h"
#include "transport/channel/framer.h"
#include "transport/channel/lane.h"
#include "transport/channel/lane_set.h"
#include "transport/channel/loss_detector.h"
#include "transport/channel/send_queue.h"

namespace weft::transport {

// A channel over one or more lanes. It carries frames and acks between the lanes and its parts:
// Framer makes frames, SendQueue keeps them, Arrivals orders the peer's, and LossDetector says when
// to look for lost ones.
//
// Records are built in a local mirror of the peer's ring. A *frame*, one or more records, is one
// write to the same place in that ring, and its immediate data gives its position, so frames may
// arrive in any order. An *ack* tells the sender what has arrived and what was released; it rides
// on every frame and goes alone when one is owed. The mirror holds all that might have to be sent
// again, except that on tcp large attached data is first sent from where it lies.
//
// A lane can lose writes without a word. A sender that has heard nothing for a while sends a
// *query* down each lane, and sends again what went that way and the answer's ack still lacks.
//
// A lane that has gone quiet may deliver its writes much later, into slots that have been used
// again. So its frames take another lane only after both ends have closed their endpoints: the
// channel says that it is *wedged*, and its owner unbinds it and binds it to new lanes.
class FabricChannel final : public Channel, private Lane::Listener {
 public:
  static constexpr size_t kMaxCompletions = kSequences * kMaxFrames;
  // More than a jumbo frame.
  static constexpr size_t kProbeBytes = 12 << 10;

  // The areas must outlive the channel and its lanes' endpoints.
  FabricChannel(const Geometry& geometry, std::byte* send_area, std::byte* receive_area,
                std::function<Nanos()> clock);
  ~FabricChannel() override { Unbind(); }

  DirectWrites& direct() { return direct_; }
  const DirectWrites& direct() const { return direct_; }

  void Attach(int stream, std::byte* to, std::span<const std::byte> data) override;
  bool Drain() override;

  // For the owner of the lanes, which are in the same order at both ends. They and `send_regions`
  // stay until Unbind. `peer_areas` is the peer's receive area, on each of its rails.
  void Bind(const std::vector<Route>& routes, const Regions& send_regions,
            std::vector<RemoteBuffer> peer_areas);
  // After Bind, for lanes that keep order. Each first carries a large write, to this offset from
  // the peer's area. So one that drops large packets never answers, and is given no data.
  void Probe(uint64_t offset);
  // Close the lanes' endpoints straight after this. Bind again only once the peer has closed its
  // own.
  void Unbind();
  bool wedged() const { return !stopped_ && losses_.wedged(); }
  const LaneSet& lanes() const { return lanes_; }
  // After each Bind, once the peer is bound too. It sends the first queries; connected() follows
  // the first answer.
  void Start();
  bool connected() const { return connected_; }
  void Tick();
  // Sends nothing more. What has arrived stays readable.
  void Stop() { stopped_ = true; }
  // Whether the lane refused a post, so that Flush must be called again.
  bool blocked() const { return blocked_; }
  int silent_ticks() const { return losses_.silent_ticks(); }
  int undelivered_ticks() const { return stopped_ ? 0 : losses_.undelivered_ticks(); }

 private:
  void Publish() override;
  bool PostFrames(int sequence);
  bool Post(int sequence, OutboundFrame& frame);
  void SendAcks();
  bool SendAck(int lane);
  bool SendProbe(const Route& route);
  Ack MakeAck() const;
  void MarkAcknowledged();
  void QueryAll();

  void OnMessage(std::span<const std::byte> bytes) override;
  void OnImmediate(uint32_t immediate) override;
  void OnWriteDone(uint64_t token) override;
  void Accept(const Ack& ack);
  void Retire(int sequence);

  // How far the sequence has been committed or written, in its own units.
  uint64_t EndOf(int sequence) const {
    return sequence == kDirectWrites ? queues_[sequence].end()
                                     : out_[sequence].committed / kLineBytes;
  }

  LaneSet lanes_;
  std::array<Framer, kStreams> framers_;
  std::array<SendQueue, kSequences> queues_;
  std::array<Arrivals, kSequences> arrivals_;
  LossDetector losses_{lanes_, queues_};
  DirectWrites direct_{queues_[kDirectWrites], arrivals_[kDirectWrites], traffic_, dirty_};

  const Regions* send_regions_ = nullptr;
  std::vector<RemoteBuffer> peer_areas_;
  uint64_t probe_offset_ = 0;
  bool gathers_ = false;
  int started_tick_ = 0;
  bool owes_lane_messages_ = false;  // A query or an answer.
  bool recovering_ = false;          // Direct writes are being sent again.
  bool connected_ = false;
  bool started_ = false;
  bool draining_ = false;
  bool blocked_ = false;
  bool stopped_ = false;
};

}  // namespace weft::transport

#endif  // WEFT_TRANSPORT_CHANNEL_FABRIC_CHANNEL_H_
