#ifndef WEFT_COLLNET_STRAND_ISSUER_H_
#define WEFT_COLLNET_STRAND_ISSUER_H_

#include <cstddef>
#include <cstdint>
#include <optional>

#include "collnet/strand/backlog.h"
#include "collnet/strand/bulletin.h"
#include "collnet/strand/codec_choice.h"
#include "collnet/strand/coder.h"
#include "collnet/strand/flights.h"
#include "collnet/strand/lender.h"
#include "collnet/strand/remotes.h"
#include "collnet/strand/schedule.h"
#include "collnet/strand/terms.h"
#include "collnet/strand/window.h"
#include "transport/network.h"

namespace weft::collnet {

// A strand's first stage. It cuts the backlog into chunks and sends this rank's contributions, as
// the window and credit allow.
class Issuer {
 public:
  // All that these refer to must outlive the issuer.
  struct Parts {
    RingSizes ring_sizes;
    const transport::Network& network;
    Backlog& backlog;
    Schedule& schedule;
    Remotes& remotes;
    Flights& flights;
    Lender& lender;
    Window& window;
    Coder& coder;
    CodecChoice& choice;
    const OwnTerms& terms;
    Bulletin& bulletin;
  };

  explicit Issuer(const Parts& parts) : parts_(parts) {}

  // Takes one turn, and returns whether any chunk was issued.
  bool Issue();

  // For the shortcut, which sends the next collective's only chunk under this header. If it then
  // cannot finish the collective, it leaves the rest to the stages.
  PieceHeader NextHeader(const Signature& signature, uint64_t digest) const {
    return {.chunk = parts_.flights.issued(),
            .digest = digest,
            .epoch = parts_.schedule.plan().epoch().number,
            .type = signature.type,
            .op = signature.op,
            .codec = signature.int8 ? Codec::kInt8 : Codec::kRaw,
            .duty = parts_.choice.Duty(IsWorthEncoding(signature))};
  }

  void NoteSentAhead() { sent_ahead_ = true; }

  // The size of the last chunk that was issued, and what that left of its collective.
  uint32_t last_chunk_bytes() const { return last_chunk_bytes_; }
  uint64_t unissued_bytes() const { return unissued_bytes_; }

 private:
  bool IssueOne();
  bool IsWorthEncoding(const Signature& signature) const;
  bool IsTimed(const Signature& signature, const Chunk& chunk) const;
  bool HasCredit(const Chunk& chunk, size_t room);
  // Sends what this rank contributes, and queues the chunk for the stages that it needs.
  void Route(Flight& flight, bool sent);
  void Contribute(Flight& flight, Remote& to);
  void ContributeTerms(const Flight& flight, Remote& to);
  // Why a piece of it must go raw, if it must.
  std::optional<metrics::RawReason> WhyRaw(bool int8, const PieceHeader& header, Remote& to);
  // Sends it encoded if it should go so, and otherwise counts why not.
  bool ContributeCoded(const Flight& flight, Remote& to, PieceHeader header);

  const Parts parts_;
  uint64_t issuing_ = 0;  // The collective that `cursor_` is in.
  Cursor cursor_;
  size_t sent_in_turn_ = 0;
  bool sent_ahead_ = false;
  uint32_t last_chunk_bytes_ = 0;
  uint64_t unissued_bytes_ = 0;
};

}  // namespace weft::collnet

#endif  // WEFT_COLLNET_STRAND_ISSUER_H_
