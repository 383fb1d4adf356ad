#ifndef WEFT_COLLNET_SESSION_BULK_STRAND_H_
#define WEFT_COLLNET_SESSION_BULK_STRAND_H_

#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "collnet/group_options.h"
#include "collnet/plan/ring_sizes.h"
#include "collnet/request.h"
#include "collnet/wire/messages.h"
#include "transport/channel/shared_heap.h"
#include "transport/loop/mailbox.h"
#include "transport/loop/task.h"
#include "transport/network.h"

namespace weft::collnet {

class Session;

// What a bulk strand tells its group's session.
struct BulkEvent {
  enum class Kind : uint8_t { kConnected, kRangeDone, kDrained, kFailed };

  Kind kind = Kind::kConnected;
  int strand = 0;
};

// A data path for stripes, on a progress loop of its own. It has its own port, shards and epochs,
// so that it never waits for another thread: inside it is a session, which sees only its stripes.
//
// Every method is for the loop of the group's session. Work and news cross by mailbox.
class BulkStrand final : private transport::Task {
 public:
  // `events` must outlive the strand, and know it as `index`.
  static absl::StatusOr<std::unique_ptr<BulkStrand>> Listen(std::shared_ptr<StrandLoop> loop,
                                                            const transport::PortOptions& options,
                                                            Nanos peer_timeout,
                                                            transport::Mailbox<BulkEvent>& events,
                                                            int index);
  // On return it touches no buffer.
  ~BulkStrand() override;

  const std::string& handle() const { return handle_; }
  void Connect(const GroupOptions& options, RingSizes ring_sizes);
  void OfferReducers(const ReducerNews& news);
  void DismissReducers();
  uint32_t GrantedMbps();

  // A stripe's first range comes with its signature, and with its whole collective's digest. So
  // ranks that disagree on the collective never match on a stripe. Ranges are done in order.
  void Post(const std::optional<Signature>& begins, uint64_t digest, const Range& range) {
    orders_.Put({begins, digest, range});
  }
  // Asks for kDrained, once closing would lose nothing.
  void Drain() { orders_.Put({.drain = true}); }

  // After kFailed.
  Failure failure();
  // Both end it: with the group's error, or with a goodbye.
  void Fail(const Failure& failure);
  void Close();

 private:
  struct Order {
    std::optional<Signature> begins;
    uint64_t digest = 0;
    Range range;
    bool drain = false;
  };

  BulkStrand(std::shared_ptr<StrandLoop> loop, transport::Mailbox<BulkEvent>& events, int index);

  bool Poll() override;
  void Tick() override;
  transport::Pace pace() const override;
  void OnOutOfMemory() override;
  void PrepareSleep(transport::SleepPlan& plan) override { orders_.PrepareSleep(plan); }
  void Obey(const Order& order);
  // Returns whether there was anything to tell.
  bool Tell();

  const std::shared_ptr<StrandLoop> loop_;
  transport::Mailbox<BulkEvent>& events_;
  const int index_;
  transport::Mailbox<Order> orders_;
  std::string handle_;

  // Under the strand's own loop.
  transport::SharedHeap no_heap_;  // The group's belongs to another loop, so nothing is lent.
  std::deque<Request> requests_;
  std::unique_ptr<Session> session_;
  bool told_connected_ = false;
  bool draining_ = false;
  bool told_failed_ = false;
};

}  // namespace weft::collnet

#endif  // WEFT_COLLNET_SESSION_BULK_STRAND_H_
