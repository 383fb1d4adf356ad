#ifndef WEFT_COLLNET_STRAND_OWNER_H_
#define WEFT_COLLNET_STRAND_OWNER_H_

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "collnet/kernels/reduce.h"
#include "collnet/plan/plan.h"
#include "collnet/strand/backlog.h"
#include "collnet/strand/bulletin.h"
#include "collnet/strand/codec_choice.h"
#include "collnet/strand/contributions.h"
#include "collnet/wire/piece.h"
#include "transport/channel/channel.h"

namespace weft::collnet {

inline constexpr int kNobody = -1;

// The owner's side of a chunk, on a rank or a reducer: wait for the contributions and for room for
// the results, reduce from where the data lies into where it goes, then release and send.
//
// One chunk at a time: Gather until it returns true, Reduce over all its bytes, then Finish.
class Owner {
 public:
  // One channel per rank, null for this rank itself. They and `choice` must outlive the owner.
  // `results_held` says that rank 0 keeps each result's slot until all ranks have the result, as it
  // does a reducer's. Its record is then the only copy, and the others' are sent from there. No
  // rank's terms for a chunk may come to more than `max_chunk`.
  Owner(const std::vector<transport::Channel*>& channels, CodecChoice& choice,
        bool results_held = false, uint32_t max_chunk = RingSizes::For(1).max_chunk());

  // Results for several ranks then go there. It must outlive the owner.
  void Use(Bulletin& bulletin) { bulletin_ = &bulletin; }

  // Uses all of the chunk but its place in the buffer.
  bool Gather(const PieceHeader& header, const Chunk& chunk);
  // `own_in` and `own_out` are this rank's buffers at `offset`. `own_out` is null if it gets no
  // result, and `own_in` is not read if it does not contribute. If the result is rounded, `own_out`
  // is not written: decode it from payload() after Finish.
  void Reduce(size_t offset, size_t bytes, const std::byte* own_in, std::byte* own_out,
              Stores stores);
  // In place of Reduce, for a chunk that is kept apart.
  void Spread(const Backlog::Segment& own, Stores stores) {
    contributions_.Spread(own.offset, own.bytes, own.in, own.out, own.out_stride, stores);
  }
  // Before Reduce, for this host's own terms.
  TermSum& terms() { return contributions_.terms(); }
  // False if a peer took back memory that was read, or sent a corrupt payload. Nothing is sent
  // then, or ever again.
  bool Finish();

  // After Gather: whether the result travels as int8, or would if the other ranks needed it.
  bool rounds() const { return codec_ == Codec::kInt8; }
  // After Finish, until the next Gather: the result's payload, or nothing if it went raw.
  std::span<const std::byte> payload() const { return payload_; }
  int corrupt() const { return contributions_.corrupt(); }

  // After a Gather that failed: whose contribution is missing, and whether another is in its place.
  int missing() const { return !contributions_.complete() ? contributions_.next() : kNobody; }
  bool found_stray() const { return contributions_.found_stray(); }

 private:
  struct Peer {
    transport::Channel* channel = nullptr;
    bool contributed = false;
    std::byte* out = nullptr;     // Null if no result is written for it.
    std::byte* result = nullptr;  // The record.
    bool in_lent = false;
    bool out_lent = false;
    bool gets_payload = false;
    bool in_bulletin = false;        // Its contribution is.
    transport::SharedBuffer posted;  // Its result, if that is in the bulletin.
  };

  bool TakeContribution(Peer& peer);
  void ChooseCodec();
  void ChooseSlot();
  void Encode();
  void SendResult(Peer& peer);
  bool ReserveResult(Peer& peer) const;
  size_t ResultBytes(const Peer& peer) const;

  CodecChoice& choice_;
  const bool results_held_;
  Bulletin* bulletin_ = nullptr;
  std::byte* slot_ = nullptr;  // The result's, if it has one.
  std::vector<Peer> peers_;
  Contributions contributions_;
  std::vector<std::byte*> outputs_;
  PieceHeader header_;
  Chunk chunk_;
  bool int8_ = false;
  uint8_t least_duty_ = 0;
  std::optional<Codec> codec_;  // The result's, once all contributions are there.
  metrics::RawReason why_raw_ = metrics::RawReason::kCpu;
  std::vector<std::byte> sum_;     // A result that is still to be encoded.
  std::vector<std::byte> unsent_;  // The payload of one that only this rank needs.
  std::span<const std::byte> payload_;
  bool started_ = false;
  bool counted_taken_ = false;
  bool halted_ = false;
};

}  // namespace weft::collnet

#endif  // WEFT_COLLNET_STRAND_OWNER_H_
