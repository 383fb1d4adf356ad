#ifndef WEFT_COLLNET_STRAND_CONTRIBUTIONS_H_
#define WEFT_COLLNET_STRAND_CONTRIBUTIONS_H_

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <span>
#include <vector>

#include "collnet/kernels/reduce.h"
#include "collnet/strand/terms.h"
#include "collnet/wire/piece.h"
#include "transport/channel/channel.h"

namespace weft::collnet {

// Gathers the contributions to one chunk, in rank order, and decodes and reduces them a tile at a
// time. Every sum on a CPU is made here: an owner's, the shortcut's and a stand-in's. Not
// thread-safe.
class Contributions {
 public:
  // What an owner must know of a contribution, besides its data.
  struct Taken {
    uint32_t results_taken = 0;  // These two are as in PieceHeader.
    uint8_t duty = 0;
    uint8_t in_lent = 0;
    std::byte* lent_out = nullptr;
    bool more = false;  // The same rank's next record belongs to it too.
  };

  // `max_chunk` is as on Owner.
  explicit Contributions(int ranks, uint32_t max_chunk = RingSizes::For(1).max_chunk())
      : max_chunk_(max_chunk), data_(ranks) {
    inputs_.reserve(ranks);
  }

  void Begin(const PieceHeader& header, size_t chunk_bytes) {
    header_ = header;
    chunk_bytes_ = chunk_bytes;
    next_ = 0;
    own_ = -1;
    coded_.clear();
    if (header.has_term != 0) terms_.Begin(header, chunk_bytes);
  }
  // The rank that is to be dealt with, by one of the three calls below.
  int next() const { return next_; }
  bool complete() const { return next_ == std::ssize(data_); }

  // `record` came by `channel`, which is null where only raw pieces come, and must stay until the
  // sum is made. Gives nothing, and does not move on, if the record is empty or of no use.
  std::optional<Taken> Take(std::span<const std::byte> record, transport::Channel* channel);
  // The rank is this one, whose data is given to Reduce.
  void TakeOwn() { data_[own_ = next_++] = nullptr; }
  // If pieces name their terms, this rank's are added here, and Reduce covers the chunk at once.
  TermSum& terms() { return terms_; }
  // The rank does not contribute.
  void Skip() { data_[next_++] = nullptr; }
  // Whether the last record that was offered is not the piece that belongs there.
  bool found_stray() const { return found_stray_; }
  // The first rank whose payload could not be decoded, or -1. No sum is right after that.
  int corrupt() const { return corrupt_; }

  // Once complete. Both cover `bytes` from `offset` in the chunk, where `own` and `outputs` point
  // already, and are called in the order of those offsets. Copy is for a chunk with one
  // contributor.
  void Reduce(size_t offset, size_t bytes, const std::byte* own,
              std::span<std::byte* const> outputs, Stores stores = Stores::kCached) {
    if (header_.has_term != 0) return ReduceTerms(outputs);
    if (!coded_.empty()) return ReduceCoded(offset, bytes, own, outputs, stores);
    collnet::Reduce(header_.type, header_.op, Inputs(offset, own), outputs,
                    bytes / SizeOf(header_.type), stores);
  }
  void Copy(size_t offset, size_t bytes, const std::byte* own,
            std::span<std::byte* const> outputs) {
    if (!coded_.empty()) return ReduceCoded(offset, bytes, own, outputs, Stores::kCached);
    const std::byte* input = Inputs(offset, own)[0];
    for (std::byte* output : outputs) std::memcpy(output, input, bytes);
  }
  // The same with each rank's contribution going to its own slice, `stride` from the last.
  void Spread(size_t offset, size_t bytes, const std::byte* own, std::byte* out, size_t stride,
              Stores stores);

 private:
  struct Coded {
    int rank = 0;
    Decoder decoder;
  };

  std::optional<Taken> TakeCoded(const Piece& piece);
  std::optional<Taken> TakeTerm(const Piece& piece);
  void ReduceTerms(std::span<std::byte* const> outputs);
  size_t PrepareTiles();
  void ReduceCoded(size_t offset, size_t bytes, const std::byte* own,
                   std::span<std::byte* const> outputs, Stores stores);
  std::optional<Taken> Borrow(const Piece& piece, transport::Channel& channel);
  std::span<const std::byte* const> Inputs(size_t offset, const std::byte* own);

  const uint32_t max_chunk_;
  PieceHeader header_;
  size_t chunk_bytes_ = 0;
  std::vector<const std::byte*> data_;  // By rank; null where it is coded.
  std::vector<const std::byte*> inputs_;
  std::vector<Coded> coded_;
  std::vector<std::byte> tiles_;  // One for each rank.
  std::vector<std::byte*> outputs_;
  TermSum terms_;
  size_t term_bytes_ = 0;  // Of the next rank, so far.
  int corrupt_ = -1;
  int next_ = 0;
  int own_ = -1;
  bool found_stray_ = false;
};

// These are inline because a small collective is little else.

inline std::optional<Contributions::Taken> Contributions::Take(std::span<const std::byte> record,
                                                               transport::Channel* channel) {
  if (record.empty()) return std::nullopt;
  Piece piece;
  found_stray_ = !piece.Read(record) || !piece.Is(kContributions, header_, chunk_bytes_) ||
                 (piece.coded() && channel == nullptr);
  if (found_stray_) return std::nullopt;
  if (piece.header.has_term != 0) return TakeTerm(piece);
  if (piece.coded()) return TakeCoded(piece);
  if (!piece.lends()) {
    data_[next_++] = piece.data.data();
    return Taken{.results_taken = piece.header.taken, .duty = piece.header.duty};
  }
  found_stray_ = channel == nullptr || !channel->lends();
  return found_stray_ ? std::nullopt : Borrow(piece, *channel);
}

inline std::optional<Contributions::Taken> Contributions::Borrow(const Piece& piece,
                                                                 transport::Channel& channel) {
  Taken taken{.results_taken = piece.header.taken,
              .duty = piece.header.duty,
              .in_lent = piece.header.in_lent};
  const std::byte* data =
      taken.in_lent != 0 ? channel.Borrow(piece.loans.in, chunk_bytes_) : piece.data.data();
  if (data == nullptr) return std::nullopt;
  if (piece.header.out_lent != 0) {
    taken.lent_out = channel.Borrow(piece.loans.out, chunk_bytes_);
    if (taken.lent_out == nullptr) return std::nullopt;
  }
  data_[next_++] = data;
  return taken;
}

inline std::span<const std::byte* const> Contributions::Inputs(size_t offset,
                                                               const std::byte* own) {
  inputs_.clear();
  for (int rank = 0; rank < next_; ++rank) {
    if (rank == own_) inputs_.push_back(own);
    if (data_[rank] != nullptr) inputs_.push_back(data_[rank] + offset);
  }
  return inputs_;
}

}  // namespace weft::collnet

#endif  // WEFT_COLLNET_STRAND_CONTRIBUTIONS_H_
