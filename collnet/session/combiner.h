#ifndef WEFT_COLLNET_SESSION_COMBINER_H_
#define WEFT_COLLNET_SESSION_COMBINER_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "base/queue.h"
#include "base/shape.h"
#include "collnet/plan/placement.h"
#include "collnet/plan/stripes.h"
#include "collnet/session/crew.h"
#include "collnet/session/stripe_cursor.h"
#include "collnet/strand/backlog.h"
#include "metrics/group_observer.h"
#include "transport/network.h"

namespace weft::collnet {

// The lower of a group's two levels: one rank's part in sending one copy for its host.
//
// Striped collectives are cut into stripes, and each belongs to a bulk strand. The rank that runs
// that strand on this host is the stripe's *carrier*.
//
//   Up       every rank of the host sends the carrier its input
//   Combine  the carrier works out the host's terms, or puts the slices side by side
//   Across   the strand runs the stripe as a collective of hosts
//   Down     the carrier sends every rank its output
//
// A rank with nothing to send or to get has one empty record, so that no stripe finishes without
// word from all. Every queue is in the order of the stripes, so the oldest can always move.
//
// Belongs to the session's loop. Destroy the crew first: its strands use the combiner's memory.
class Combiner {
 public:
  // All that these refer to must outlive the combiner.
  struct Parts {
    int rank = 0;
    const Placement& placement;
    int strands = 0;
    // To each rank of the host, in order; null for this one.
    std::vector<transport::Connection*> connections;
    uint32_t piece_bytes = 0;  // The most that a record carries: a multiple of kBlockBytes.
    const transport::Network& network;
    Backlog& backlog;
    Crew& crew;
    metrics::GroupObserver& observer;
  };

  explicit Combiner(Parts parts);

  bool connected() const;
  // Once connected. Returns whether anything happened.
  bool Poll();
  void Tick();

 private:
  struct Stripe {
    uint64_t sequence = 0;
    uint64_t offset = 0;
    uint32_t bytes = 0;  // Of each slice.
    size_t range = 0;    // In the backlog.
    int strand = 0;
    int waits = 0;  // The ranks that this one has still to give their output, itself included.
    // On its carrier: the input of the strand, and then its output.
    std::vector<std::byte> staging;
    size_t out_offset = 0;
  };
  // Where a rank's stripes have got to, in one direction.
  struct Line {
    base::Queue<uint64_t> stripes;
    uint32_t piece = 0;  // Of the first.
  };
  // A rank of this host.
  struct Neighbour {
    int rank = 0;
    transport::Connection* connection = nullptr;
    Line up;       // The stripes that it carries,
    Line down;     // and the same when they come back.
    Line deliver;  // Those that this rank has carried.
  };
  // Part of one slice of a stripe.
  struct Part {
    uint32_t slice = 0;  // In the rank's own buffer.
    uint32_t offset = 0;
    uint32_t bytes = 0;
  };

  const Signature& SignatureOf(const Stripe& stripe) const {
    return parts_.backlog[stripe.sequence].signature;
  }
  Slices SlicesAt(const Stripe& stripe, int rank) const;
  uint32_t CountParts(const Stripe& stripe, uint32_t slices) const;
  Part PartOf(const Stripe& stripe, uint32_t slices, uint32_t index) const;
  // Where that rank's part lies among all the slices.
  size_t Position(const Stripe& stripe, int rank, uint32_t slices, const Part& part) const;
  // Moves on, and returns whether that was the stripe's last part.
  bool Pass(Line& line, const Stripe& stripe, uint32_t slices);

  bool Cut();
  bool SendUp(Neighbour& carrier);
  bool Stage(Stripe& stripe);
  void Unstage(Stripe& stripe);
  bool Combine();
  void CombinePart(Stripe& stripe, const Part& part);
  bool TakeResults();
  bool Deliver(Neighbour& to);
  bool TakeDown(Neighbour& carrier);
  bool Retire();
  void Blame(int rank);

  void Read(const Stripe& stripe, const Part& part, std::byte* to) const;
  void Write(const Stripe& stripe, const Part& part, const std::byte* from) const;
  // The data of the next record, if that is this part of the stripe with that number.
  std::optional<const std::byte*> Peek(const Neighbour& from, int stream, uint64_t number,
                                       const Part& part) const;
  bool Send(const Neighbour& to, int stream, uint64_t number, const Part& part, auto fill);

  const Parts parts_;
  const int host_;
  std::vector<Neighbour> neighbours_;
  Stripes dealer_;
  StripeCursor cursor_;
  std::optional<Stripes::Stripe> next_;  // The one at the cursor.
  base::Queue<Stripe> stripes_;

  Line combining_;
  base::Queue<uint64_t> across_;
  std::vector<std::vector<std::byte>> spare_staging_;
  size_t spare_bytes_ = 0;
  size_t staged_bytes_ = 0;
  std::vector<std::byte> own_part_;
  std::vector<const std::byte*> inputs_;  // By neighbour.

  uint64_t moves_ = 0;
  int awaited_ = -1;  // The rank whose input is missing.
  Nanos awaited_since_ = 0;
};

}  // namespace weft::collnet

#endif  // WEFT_COLLNET_SESSION_COMBINER_H_
