#ifndef WEFT_TRANSPORT_FABRIC_CHANNEL_H_
#define WEFT_TRANSPORT_FABRIC_CHANNEL_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "transport/channel.h"
#include "transport/lane.h"
#include "transport/queue.h"

namespace weft::transport {

// A channel over a lane.
//
// Records are built in a local mirror of the peer's ring. A *frame*, one or more records, is one
// write to the same place in that ring, and its notice gives its mark, so frames may arrive in any
// order. A *receipt* tells the sender what has arrived and what was released; it rides on every
// frame and goes alone when one is owed. So the provider never touches a user's buffer, and the
// mirror holds all that might have to be sent again.
//
// A lane can lose writes without a word. A sender that has heard nothing for a while sends a
// *query*, and sends again what the answering receipt still lacks.
class FabricChannel final : public Channel, private Lane::Listener {
 public:
  // Unacknowledged frames per stream, and direct writes. It bounds the peer's completion queue.
  static constexpr size_t kMaxFrames = 32;
  static constexpr size_t kMaxCompletions = (kStreams + 1) * kMaxFrames;

  struct Memory {
    const Region* send_region = nullptr;
    std::byte* send_area = nullptr;
    const std::byte* receive_area = nullptr;
    RemoteBuffer peer_area;  // The peer's receive area.
  };

  // `lane` and the memory must outlive the channel, and the memory the lane's endpoint.
  FabricChannel(Lane& lane, const Geometry& geometry, const Memory& memory);
  ~FabricChannel() override { lane_.SetListener(nullptr); }

  // Writes straight into the peer's registered memory, at the next Flush. Writes are numbered from
  // 0, and unordered with the streams. `source` is not empty. It and `region` stay until
  // writes_done() passes this write's number or the port has been destroyed.
  void Write(const Region& region, std::span<const std::byte> source, RemoteBuffer target);
  // How many of this end's writes, counted from the first, the peer has whole.
  uint64_t writes_done() const { return flows_[kDirect].finished; }
  // How many of the peer's writes, counted from the first, are whole here.
  uint64_t writes_arrived() const { return arrivals_[kDirect].mark; }

  bool Drain() override;

  // For the owner of the lane. Start sends the first query, and connected() follows its answer.
  void Start();
  bool connected() const { return connected_; }
  void Tick();
  // Sends nothing more. What has arrived stays readable.
  void Stop() { stopped_ = true; }
  // Whether the lane refused a post, so that Flush must be called again.
  bool blocked() const { return blocked_; }
  // Ticks for which something was unacknowledged and nothing was heard.
  int silent_ticks() const { return silent_ticks_; }

 private:
  // A flow is a stream or the direct writes. Its marks count 64-byte lines, or writes.
  static constexpr int kDirect = kStreams;
  static constexpr int kFlows = kStreams + 1;

  struct Receipt {
    std::array<uint32_t, kFlows> arrived;
    std::array<uint32_t, kStreams> released;
  };
  struct Prefix {
    uint32_t record_bytes;
    uint32_t frame_lines;  // These two are set in a frame's first record.
    Receipt receipt;
  };
  struct Message {
    Receipt receipt;
    uint32_t query;   // Not 0: answer this.
    uint32_t answer;  // Not 0: the query that this answers.
  };
  struct Frame {
    uint64_t begin = 0;
    uint64_t end = 0;
    const Region* region = nullptr;
    std::span<const std::byte> source;
    RemoteBuffer target;
    enum class State : uint8_t { kUnsent, kInLane, kSent } state = State::kUnsent;
    bool again = false;
  };
  struct Flow {
    Queue<Frame> frames;  // Not yet both acknowledged and let go of by the lane.
    size_t posted = 0;    // None of the first this many is unsent.
    uint64_t framed = 0;
    uint64_t acknowledged = 0;
    uint64_t finished = 0;
    uint64_t released = 0;
    // All before these marks was done with at the last tick, at the one before, and a whole tick
    // before the last query.
    uint64_t sent = 0;
    uint64_t aged = 0;
    uint64_t suspect = 0;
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

  bool PostFrames(int index);
  Frame CutFrame(int stream);
  bool SendMessage();
  Receipt MakeReceipt() const;
  void MarkTold();
  void Accept(const Receipt& receipt);
  void Retire(int index);
  bool AwaitsPeer() const;
  void Query();
  void Resend(Flow& flow);

  Lane& lane_;
  const Memory memory_;
  std::array<Flow, kFlows> flows_;
  std::array<Arrivals, kFlows> arrivals_;
  uint32_t last_query_ = 0;
  bool owes_query_ = false;
  uint32_t owed_answer_ = 0;
  int stuck_ticks_ = 0;  // Since a receipt last brought news.
  int silent_ticks_ = 0;
  bool connected_ = false;
  bool started_ = false;
  bool draining_ = false;
  bool blocked_ = false;
  bool stopped_ = false;
};

}  // namespace weft::transport

#endif  // WEFT_TRANSPORT_FABRIC_CHANNEL_H_
