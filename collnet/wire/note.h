// What two ranks say on their channel for sends and receives. Every record starts with a Note.
#ifndef WEFT_COLLNET_WIRE_NOTE_H_
#define WEFT_COLLNET_WIRE_NOTE_H_

#include <array>
#include <cstdint>

#include "base/signature.h"
#include "collnet/codec/codec.h"

namespace weft::collnet {

// The channel's streams. Notes never wait for the credit that data has used up.
inline constexpr int kPairData = 0;
inline constexpr int kPairNotes = 1;

struct Note {
  enum class Kind : uint8_t {
    kOffer,   // A send has been posted. The rest of the record is its *head*: its first bytes.
    kGrant,   // The receiver has a place for that offer, so the rest may come.
    kCredit,  // Only `freed`.
    kData,    // The next bytes of the oldest granted offer that lacks any, or a payload for them.
  };

  Kind kind = Kind::kCredit;
  DataType type = DataType::kUint8;
  Codec codec = Codec::kRaw;
  uint8_t whole = 0;  // An offer whose head is all of it, and that wants no grant.
  int32_t tag = 0;
  // An offer's elements, or the number of the offer that is granted. Each pair counts from 0.
  uint64_t count = 0;
  // What the heads that the note's sender has let go of had cost, since the start.
  uint64_t freed = 0;
  uint8_t duty = 0;  // In a grant: as in PieceHeader.
  std::array<uint8_t, 7> unused{};
};
static_assert(sizeof(Note) == 32);

}  // namespace weft::collnet

#endif  // WEFT_COLLNET_WIRE_NOTE_H_
