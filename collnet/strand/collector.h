#ifndef WEFT_COLLNET_STRAND_COLLECTOR_H_
#define WEFT_COLLNET_STRAND_COLLECTOR_H_

#include <cstddef>
#include <cstdint>
#include <span>

#include "collnet/strand/backlog.h"
#include "collnet/strand/blame.h"
#include "collnet/strand/coder.h"
#include "collnet/strand/flights.h"
#include "collnet/strand/meter.h"
#include "collnet/strand/remotes.h"
#include "collnet/wire/piece.h"
#include "transport/channel/channel.h"
#include "transport/network.h"

namespace weft::collnet {

// A strand's third stage. It takes results from their owners, into the caller's buffers.
class Collector {
 public:
  // All that these refer to must outlive the collector.
  struct Parts {
    const Backlog& backlog;
    Remotes& remotes;
    Flights& flights;
    Blame& blame;
    Meter& meter;
    Coder& coder;
    transport::Network& network;
  };

  explicit Collector(const Parts& parts) : parts_(parts) {}

  // Takes about that much from each owner that has a channel. Returns whether it took any.
  bool Collect(size_t bytes_per_turn);
  // Takes `record` as the oldest result that `remote` owes, if that is what it is.
  bool Take(Remote& remote, std::span<const std::byte> record, Piece& piece);
  // Whether a record that this rank does not expect is in the way.
  bool found_stray() const { return found_stray_; }
  // The owner whose payload could not be decoded, or kNobody.
  int corrupt() const { return corrupt_; }

 private:
  bool CollectFrom(int owner, size_t bytes_per_turn);
  bool Store(const Flight& flight, const Piece& piece, transport::Channel* channel);
  // Keeps a reducer's result, and releases those that every rank has.
  void Hold(Remote& reducer, const Remote::Held& result, uint32_t taken_by_all);

  const Parts parts_;
  int corrupt_ = kNobody;
  bool found_stray_ = false;
};

}  // namespace weft::collnet

#endif  // WEFT_COLLNET_STRAND_COLLECTOR_H_
