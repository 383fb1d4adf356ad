#ifndef WEFT_TRANSPORT_FABRIC_CHANNEL_H_
#define WEFT_TRANSPORT_FABRIC_CHANNEL_H_

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <utility>
#include <vector>

#include "transport/channel.h"
#include "transport/lane.h"
#include "transport/lane_set.h"
#include "transport/queue.h"

namespace weft::transport {

// A channel over one or more lanes.
//
// Records are built in a local mirror of the peer's ring. A *frame*, one or more records, is one
// write to the same place in that ring, and its notice gives its mark, so frames may arrive in any
// order. A *receipt* tells the sender what has arrived and what was released; it rides on every
// frame and goes alone when one is owed. The mirror holds all that might have to be sent
// again, except that on tcp large attached data is first sent from where it lies.
//
// A lane can lose writes without a word. A sender that has heard nothing for a while sends a
// *query* down each lane, and sends again what went that way and the answer's receipt still lacks.
//
// A lane that has gone quiet may deliver its writes much later, into slots that have been used
// again. So its frames take another lane only after both ends have closed their endpoints: the
// channel says that it is *wedged*, and its owner unbinds it and binds it to new lanes.
class FabricChannel final : public Channel, private Lane::Listener {
 public:
  // Unacknowledged frames per stream, and direct writes. It bounds the peer's completion queue.
  static constexpr size_t kMaxFrames = 32;
  static constexpr size_t kMaxCompletions = (kStreams + 1) * kMaxFrames;

  // The areas must outlive the channel and its lanes' endpoints.
  FabricChannel(const Geometry& geometry, std::byte* send_area, std::byte* receive_area,
                std::function<Nanos()> clock);
  ~FabricChannel() override { Unbind(); }

  // Writes straight into the peer's registered memory, at the next Flush: `offset` bytes past
  // `targets`, which has the place for each of the peer's rails. Writes are numbered from 0, and
  // unordered with the streams. `source` is not empty. All three stay until writes_done() passes
  // this write's number or the port has been destroyed.
  void Write(const Regions& regions, std::span<const std::byte> source, const RemoteBuffer* targets,
             uint64_t offset);
  // What to cut direct writes into. It is the same at both ends.
  size_t stripe_bytes() const { return stripe_bytes_; }
  // How many of this end's writes, counted from the first, the peer has whole.
  uint64_t writes_done() const { return flows_[kDirect].finished; }
  // How many of the peer's writes, counted from the first, are whole here.
  uint64_t writes_arrived() const { return arrivals_[kDirect].mark; }

  void Attach(int stream, std::byte* to, std::span<const std::byte> data) override;
  bool Drain() override;

  // For the owner of the lanes, which are in the same order at both ends. They and `send_regions`
  // stay until Unbind. `peer_areas` is the peer's receive area, on each of its rails.
  void Bind(const std::vector<Route>& routes, const Regions& send_regions,
            std::vector<RemoteBuffer> peer_areas);
  // Close the lanes' endpoints straight after this. Bind again only once the peer has closed its
  // own.
  void Unbind();
  bool wedged() const;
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
  // Ticks for which something was unacknowledged and nothing was heard.
  int silent_ticks() const { return std::max(silent_ticks_, StrandedTicks()); }

 private:
  // A flow is a stream or the direct writes. Its marks count 64-byte lines, or writes.
  static constexpr int kDirect = kStreams;
  static constexpr int kFlows = kStreams + 1;
  static constexpr uint64_t kLine = kAlignment;
  // A notice is a flow and the low bits of a mark: four laps of the largest ring, which tells a new
  // frame from a late copy of an old one.
  static constexpr int kMarkBits = Lane::kNoticeBits - 2;
  static_assert((uint64_t{1} << kMarkBits) * kLine >= uint64_t{4} * Geometry::kMaxRingBytes);

  struct Receipt {
    std::array<uint32_t, kFlows> arrived;
    std::array<uint32_t, kStreams> released;
  };
  struct Prefix {
    uint32_t record_bytes;
    uint32_t frame_lines;  // The rest is set in a frame's first record.
    uint32_t gap_lines;    // What was left unused at the ring's end, just before this frame.
    Receipt receipt;
  };
  struct Message {
    Receipt receipt;
    uint32_t query;   // Not 0: answer this.
    uint32_t answer;  // Not 0: the query that this answers.
    uint32_t lane;
  };
  struct Frame {
    uint64_t begin = 0;
    uint64_t end = 0;
    std::span<const std::byte> source;
    const Regions* regions = nullptr;  // These two are null in a stream's frame.
    const RemoteBuffer* targets = nullptr;
    uint64_t offset = 0;
    enum class State : uint8_t { kUnsent, kInLane, kSent } state = State::kUnsent;
    bool again = false;
    bool measured = false;
    int lane = LaneSet::kNone;  // None once sent: its lane is gone.
    int done_tick = 0;
    std::span<const std::byte> tail;  // Attached data that belongs after `source`.

    size_t bytes() const { return source.size() + tail.size(); }
  };
  struct Attached {
    const std::byte* to = nullptr;
    std::span<const std::byte> data;
  };
  struct Flow {
    Queue<Attached> attached;  // Not in a frame yet.
    Queue<Frame> frames;       // Not yet both acknowledged and let go of by the lane.
    size_t posted = 0;         // None of the first this many is unsent.
    uint64_t framed = 0;
    uint64_t acknowledged = 0;
    uint64_t finished = 0;
    uint64_t released = 0;
  };
  struct Arrivals {
    uint64_t mark = 0;
    std::vector<std::pair<uint64_t, uint64_t>> early;  // Frames past a gap: begin, end.
    size_t untold_frames = 0;
  };

  void Publish() override;
  void OnMessage(std::span<const std::byte> bytes) override;
  void OnNotice(uint32_t notice) override;
  void OnWriteDone(uint64_t token) override;

  // Sending, in fabric_channel.cc.
  bool PostFrames(int index);
  bool Post(int index, Frame& frame);
  Frame CutFrame(int stream);
  void SendMessages();
  bool SendMessage(int lane);
  Receipt MakeReceipt() const;
  void MarkTold();
  // Recovery, in fabric_recovery.cc.
  bool AwaitsPeer() const;
  bool Holds(int lane) const;
  int StrandedTicks() const;
  void QueryAll();
  void Resend(int index, int lane);
  // Receiving, in fabric_receipts.cc.
  void Accept(const Receipt& receipt);
  void Retire(int index);

  const std::byte* const send_area_;
  LaneSet lanes_;
  const Regions* send_regions_ = nullptr;
  std::vector<RemoteBuffer> peer_areas_;
  size_t stripe_bytes_ = 0;
  bool gathers_ = false;
  std::array<Flow, kFlows> flows_;
  std::array<Arrivals, kFlows> arrivals_;
  int ticks_ = 0;
  int started_tick_ = 0;
  bool owes_lane_messages_ = false;  // A query or an answer.
  bool recovering_ = false;          // Direct writes are being sent again.
  int stuck_ticks_ = 0;              // Since a receipt last brought news.
  int silent_ticks_ = 0;
  bool connected_ = false;
  bool started_ = false;
  bool draining_ = false;
  bool blocked_ = false;
  bool stopped_ = false;
};

}  // namespace weft::transport

#endif  // WEFT_TRANSPORT_FABRIC_CHANNEL_H_
