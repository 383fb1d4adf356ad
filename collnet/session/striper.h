#ifndef WEFT_COLLNET_SESSION_STRIPER_H_
#define WEFT_COLLNET_SESSION_STRIPER_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/queue.h"
#include "collnet/plan/stripes.h"
#include "collnet/session/bulk_strand.h"
#include "collnet/session/mesh.h"
#include "collnet/session/strand_observers.h"
#include "collnet/strand/backlog.h"
#include "transport/loop/mailbox.h"

namespace weft::collnet {

// A session's bulk strands. It deals the backlog's striped collectives out to them, and finishes
// those collectives, in order, as the strands report. Belongs to the session's loop.
class Striper {
 public:
  // Opens a port on each of `loops`, or on as many as it can. `network` is the session's. It,
  // `backlog` and `observers` must outlive the striper.
  Striper(const std::vector<std::shared_ptr<StrandLoop>>& loops, transport::PortOptions port,
          Nanos peer_timeout, const transport::Network& network, Backlog& backlog,
          StrandObservers& observers);

  std::vector<std::string> handles() const;
  // Once. Keeps that many strands, and shares `options.reducers` among them.
  void Connect(int strands, const Mesh& mesh, const GroupOptions& options, RingSizes ring_sizes);
  bool started() const { return stripes_.has_value(); }
  bool connected() const { return started() && connected_ == strands_.size(); }
  // After Connect.
  void OfferReducers(ReducerNews news);
  void DismissReducers();

  // Returns whether anything happened. Look at failure() afterwards.
  bool Poll();
  void PrepareSleep(transport::SleepPlan& plan) { events_.PrepareSleep(plan); }
  const std::optional<Failure>& failure() const { return failure_; }

  // As on Session.
  bool Drain();
  void Fail(const Failure& failure);
  void Close();

 private:
  struct Dealt {
    std::unique_ptr<BulkStrand> strand;
    int open_stripes = 0;
    int ranges_done = 0;  // And not retired yet.
  };
  // A range that a strand has been given.
  struct Posted {
    uint64_t sequence = 0;
    Cursor after;
    int strand = 0;
    bool ends_stripe = false;
  };

  // By strand.
  std::vector<ReducerNews> Share(ReducerNews news);
  void Handle(const BulkEvent& event);
  bool PostOne();
  bool Retire();

  const transport::Network& network_;
  Backlog& backlog_;
  StrandObservers& observers_;
  transport::Mailbox<BulkEvent> events_;
  std::vector<Dealt> strands_;
  size_t connected_ = 0;
  std::optional<size_t> drained_;  // Once they have been asked.
  size_t shards_shared_ = 0;
  std::optional<Failure> failure_;

  std::optional<Stripes> stripes_;
  uint64_t posting_ = 0;  // The collective that `offset_` is in.
  uint64_t offset_ = 0;
  std::optional<Stripes::Stripe> stripe_;  // The one at `offset_`.
  uint32_t posted_of_stripe_ = 0;
  base::Queue<Posted> posted_;
};

}  // namespace weft::collnet

#endif  // WEFT_COLLNET_SESSION_STRIPER_H_
