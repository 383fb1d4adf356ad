// A piece is a chunk's contribution or result, as one record of a channel:
//
//   PieceHeader, then Loans if either buffer is lent, then the data unless `in` is lent.
//
// A host's contribution may be several records, with a Term in the place of Loans.
//
// The data is the chunk's bytes, or a codec's payload for them.
#ifndef WEFT_COLLNET_WIRE_PIECE_H_
#define WEFT_COLLNET_WIRE_PIECE_H_

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

#include "base/signature.h"
#include "collnet/codec/codec.h"
#include "collnet/kernels/reduce.h"
#include "collnet/plan/ring_sizes.h"
#include "transport/channel/channel.h"
#include "transport/channel/shared_heap.h"

namespace weft::collnet {

// Only for a rank that has kFeatureTerms. That memory is never taken back, so it can still be read
// once its lender has left.
inline constexpr uint8_t kInBulletin = 2;

struct PieceHeader {
  uint64_t chunk = 0;   // Counted over the group's life.
  uint64_t digest = 0;  // Of the collective's sequence number and signature.
  uint32_t epoch = 0;
  // To a reducer: how many of its results this rank has taken. From it: the least of those.
  uint32_t taken = 0;
  uint16_t last_rank = 0;  // In a result: whose contribution came last.
  DataType type = DataType::kUint8;
  ReduceOp op = ReduceOp::kSum;
  // The data is at Loans::in, not in the record. It may be kInBulletin.
  uint8_t in_lent = 0;
  // A contribution: write the result to Loans::out. A result: that was done, and there is no data.
  uint8_t out_lent : 1 = 0;
  uint8_t has_term : 7 = 0;   // A reducer needs kFeatureTerms for it.
  Codec codec = Codec::kRaw;  // Only for a peer that has kFeatureCodecs.
  // The sender's Slack::duty, or 0 if this collective is not for the lossless codec.
  uint8_t duty = 0;
};
static_assert(sizeof(PieceHeader) == 32);

// Less is quicker to copy than to lend.
inline constexpr uint32_t kMinLoanBytes = 4 << 10;

// Buffers that a same-host peer uses in place.
struct Loans {
  transport::SharedBuffer in;
  transport::SharedBuffer out;
  std::array<uint64_t, 4> unused{};  // Keeps the data on a cache line.
};

// Which of a host's terms the data is the value of. See collnet/plan/placement.h.
struct Term {
  Subtree subtree;
  uint32_t chunk_bytes = 0;  // Tells where the record ends, when a stand-in gets them end to end.
  uint8_t more = 0;          // The contribution goes on in the next record.
  uint8_t int8 = 0;          // As in the signature. A partial itself is never rounded.
  std::array<uint8_t, 50> unused{};
};
static_assert(sizeof(Term) == sizeof(Loans));

constexpr size_t DataOffset(const PieceHeader& header) {
  const bool extended = header.in_lent != 0 || header.out_lent != 0 || header.has_term != 0;
  return sizeof(PieceHeader) + (extended ? sizeof(Loans) : 0);
}

// A piece's size on the wire is not its chunk's size. These and Piece alone go from one to the
// other.

// The data in a raw piece on `stream`, which is kContributions or kResults.
constexpr size_t DataBytes(int stream, const PieceHeader& header, size_t chunk_bytes) {
  const bool in_place = header.in_lent != 0 || (stream == kResults && header.out_lent != 0);
  return in_place ? 0 : chunk_bytes;
}
constexpr size_t WireBytes(int stream, const PieceHeader& header, size_t chunk_bytes) {
  return DataOffset(header) + DataBytes(stream, header, chunk_bytes);
}
// Enough for a piece in any of its forms. A few values are larger as int8, but not by as much as
// Loans.
constexpr size_t MaxWireBytes(size_t chunk_bytes) {
  return sizeof(PieceHeader) + sizeof(Loans) + chunk_bytes;
}
// The most that a reducer's result takes of a ring.
constexpr size_t ResultFootprint(size_t chunk_bytes) {
  return transport::Channel::Footprint(WireBytes(kResults, {}, chunk_bytes));
}

// Returns where the data goes.
inline std::byte* WriteHeader(std::byte* record, const PieceHeader& header,
                              const Loans& loans = {}) {
  std::memcpy(record, &header, sizeof(header));
  if (DataOffset(header) > sizeof(header))
    std::memcpy(record + sizeof(header), &loans, sizeof(loans));
  return record + DataOffset(header);
}

inline std::byte* WriteHeader(std::byte* record, const PieceHeader& header, const Term& term) {
  return WriteHeader(record, header, std::bit_cast<Loans>(term));
}

// A record as received. The header is a copy: a peer can change shared memory at any time.
struct Piece {
  PieceHeader header;
  Loans loans;
  std::span<const std::byte> data;

  // False if `record` is empty or too short.
  bool Read(std::span<const std::byte> record) {
    if (record.size() < sizeof(header)) return false;
    std::memcpy(&header, record.data(), sizeof(header));
    if (record.size() < DataOffset(header)) return false;
    if (DataOffset(header) > sizeof(header))
      std::memcpy(&loans, &record[sizeof(header)], sizeof(loans));
    data = record.subspan(DataOffset(header));
    return true;
  }

  bool lends() const { return header.in_lent != 0 || header.out_lent != 0; }
  Term term() const { return std::bit_cast<Term>(loans); }  // If it has one.
  bool coded() const { return header.codec != Codec::kRaw; }
  // Data is only ever used by an end that expects exactly this piece. A payload's size is for its
  // decoder to check.
  bool Is(int stream, const PieceHeader& expected, size_t expected_chunk_bytes) const {
    return header.chunk == expected.chunk && header.digest == expected.digest &&
           header.epoch == expected.epoch &&
           header.has_term == (stream == kContributions ? expected.has_term : 0) &&
           (coded() ? !lends()
                    : data.size() ==
                          DataBytes(stream, header, expected_chunk_bytes) * widening(expected));
  }
  // `call` has a valid type and op.
  size_t widening(const PieceHeader& call) const {
    return header.has_term != 0 ? Widening(term().subtree, call.type, call.op) : 1;
  }
  // For an end that knows no plan. Only if the piece lends nothing, and has a valid type and op.
  size_t chunk_bytes() const {
    return (coded() ? DecodedBytes(data) : data.size()) / widening(header);
  }
};

constexpr uint64_t Digest(uint64_t sequence, const Signature& signature) {
  // Each step is one-to-one, so signatures that differ in one word never collide.
  const auto mix = [](uint64_t state, uint64_t word) {
    state = (state ^ word) * 0x9e3779b97f4a7c15;
    return state ^ state >> 32;
  };
  const uint64_t small =
      uint64_t{static_cast<uint32_t>(signature.root)} << 32 |
      static_cast<uint64_t>(signature.int8) << 25 | static_cast<uint64_t>(signature.by_ipc) << 24 |
      static_cast<uint64_t>(signature.kind) << 16 | static_cast<uint64_t>(signature.type) << 8 |
      static_cast<uint64_t>(signature.op);
  return mix(mix(mix(0, sequence + 1), signature.count), small);
}

}  // namespace weft::collnet

#endif  // WEFT_COLLNET_WIRE_PIECE_H_
