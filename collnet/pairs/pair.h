#ifndef WEFT_COLLNET_PAIRS_PAIR_H_
#define WEFT_COLLNET_PAIRS_PAIR_H_

#include <cstddef>
#include <cstdint>
#include <deque>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/memory.h"
#include "collnet/request.h"
#include "collnet/strand/codec_choice.h"
#include "collnet/wire/messages.h"
#include "collnet/wire/note.h"
#include "transport/channel/channel.h"

namespace weft::collnet {

// A transfer that has been posted and is not finished.
struct Posted {
  Transfer transfer;
  uint64_t number = 0;  // Grows with each that this rank posts.
};

// This rank's sends to one peer, and its receives from that peer. Not thread-safe.
//
// A send begins as an *offer*. A small one carries all its data, and is then finished. Any other
// waits for a *grant*, which the peer gives once it has matched the offer with a receive. So a peer
// that is late holds only heads, and a budget bounds those.
//
// Two ranks that each wait to send before they receive would wait for ever. So a rank whose own
// offer is unanswered *absorbs* one of the peer's: it grants it, into memory of its own.
class Pair {
 public:
  class Listener {
   public:
    virtual ~Listener() = default;
    virtual void OnFinished(const Posted& posted) = 0;
    // Removes the oldest receive from any rank that has that tag, if it is numbered below `before`.
    virtual std::optional<Posted> TakeReceiveFromAny(int32_t tag, uint64_t before) = 0;
  };

  // `geometry` is the channel's. `listener` and `choice` must outlive the pair.
  Pair(int rank, int peer, const transport::Geometry& geometry, Listener& listener,
       CodecChoice& choice);

  // `peer` may be this rank, which needs no channel.
  void Send(const Posted& send);
  void Receive(const Posted& receive);
  // Whether a receive with that tag would be matched at once.
  bool HasOffer(int32_t tag) const;
  // Returns whether anything happened. Look at failure() afterwards.
  bool Poll(transport::Channel& channel);
  const std::optional<Failure>& failure() const { return failure_; }

  // Whether a send of the user's waits for its grant.
  bool unanswered() const;
  bool absorbing() const { return absorbing_; }
  // Absorbs an offer, unless it holds one already or has none. Returns whether it did.
  bool Absorb();

  // A transfer that cannot finish without the peer, or null.
  const Transfer* Waiting() const;
  // Whether the peer is owed no note.
  bool settled() const { return grants_.empty(); }

 private:
  struct Outgoing {
    Posted posted;
    uint64_t sent = 0;
  };
  struct Incoming {
    Note offer;
    uint64_t number = 0;
    uint64_t arrived = 0;
    uint64_t cost = 0;  // Of its head, in the budget.
    std::optional<Posted> receive;
    // Until it has one, its data is in one of these.
    std::vector<std::byte> head;
    base::Mapping absorbed;

    uint64_t bytes() const { return offer.count * SizeOf(offer.type); }
    std::byte* data() { return receive.has_value() ? receive->transfer.data : absorbed.data(); }
  };
  using IncomingPtr = std::shared_ptr<Incoming>;

  bool TakeNotes(transport::Channel& channel);
  void TakeOffer(const Note& offer, std::span<const std::byte> head);
  void TakeGrant(const Note& grant);
  void Match(const IncomingPtr& incoming, const Posted& receive, std::span<const std::byte> so_far);
  void Grant(const IncomingPtr& incoming);
  bool TakeData(transport::Channel& channel);
  bool SendNotes(transport::Channel& channel);
  bool SendNote(transport::Channel& channel, Note note, std::span<const std::byte> head = {});
  bool SendData(transport::Channel& channel);
  void Refuse(std::string_view what);

  const int rank_;
  const int peer_;
  const size_t piece_bytes_;
  const size_t head_bytes_;
  const uint64_t budget_;
  Listener& listener_;
  CodecChoice& choice_;
  std::optional<Failure> failure_;

  // Sends go through these three in turn.
  std::deque<Outgoing> unoffered_;
  std::map<uint64_t, Outgoing> offered_;
  std::deque<Outgoing> granted_;
  uint64_t offers_sent_ = 0;
  uint64_t spent_ = 0;
  uint64_t freed_there_ = 0;
  uint8_t peers_duty_ = 0;

  std::list<Posted> receives_;  // With no offer yet.
  std::list<IncomingPtr> unmatched_;
  std::deque<uint64_t> grants_;      // Not sent yet.
  std::deque<IncomingPtr> awaited_;  // Granted, and short of data.
  bool absorbing_ = false;           // One of `unmatched_` has been granted.
  uint64_t offers_taken_ = 0;
  uint64_t freed_ = 0;
  uint64_t freed_told_ = 0;
};

}  // namespace weft::collnet

#endif  // WEFT_COLLNET_PAIRS_PAIR_H_
