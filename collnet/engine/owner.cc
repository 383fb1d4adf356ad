#include "collnet/engine/owner.h"

#include <cstring>
#include <utility>

#include "collnet/plan/staging.h"

namespace weft::collnet {

Owner::Owner(const std::vector<transport::Channel*>& channels, bool results_held)
    : results_held_(results_held) {
  for (transport::Channel* channel : channels) seats_.push_back({.channel = channel});
  inputs_.reserve(seats_.size());
  outputs_.reserve(seats_.size());
}

bool Owner::Gather(const PieceHeader& header, const Chunk& chunk) {
  if (halted_) return false;
  if (!std::exchange(started_, true)) {
    header_ = {.chunk = header.chunk,
               .digest = header.digest,
               .epoch = header.epoch,
               .type = header.type,
               .op = header.op};
    chunk_ = chunk;
    counted_taken_ = false;
  }
  for (; gathered_ < std::ssize(seats_); ++gathered_) {
    Seat& seat = seats_[gathered_];
    seat = {.channel = seat.channel};
    const bool contributes = chunk_.contributor == kEveryone || chunk_.contributor == gathered_;
    if (seat.channel != nullptr && contributes && !TakeContribution(seat)) {
      header_.last_rank = static_cast<uint16_t>(gathered_);
      return false;
    }
  }
  if (chunk_.scattered) return true;
  for (int rank = 0; rank < std::ssize(seats_); ++rank) {
    Seat& seat = seats_[rank];
    if (seat.channel != nullptr && rank != chunk_.contributor && !ReserveResult(seat)) return false;
  }
  return true;
}

bool Owner::TakeContribution(Seat& seat) {
  Piece piece;
  if (!piece.Read(seat.channel->Peek(kContributions))) return false;
  const bool in_lent = piece.header.in_lent != 0;
  const bool out_lent = piece.header.out_lent != 0;
  found_stray_ =
      !piece.header.SameChunk(header_) || piece.data.size() != (in_lent ? 0 : chunk_.bytes);
  if (found_stray_) return false;
  seat.in = in_lent ? seat.channel->Borrow(piece.loans.in, chunk_.bytes) : piece.data.data();
  if (out_lent) seat.out = seat.channel->Borrow(piece.loans.out, chunk_.bytes);
  seat.in_lent = in_lent;
  seat.out_lent = out_lent;
  if (!std::exchange(counted_taken_, true) ||
      static_cast<int32_t>(piece.header.taken - header_.taken) < 0) {
    header_.taken = piece.header.taken;
  }
  return seat.in != nullptr && (!out_lent || seat.out != nullptr);
}

size_t Owner::ResultBytes(const Seat& seat) const {
  return sizeof(PieceHeader) + (seat.out_lent ? sizeof(Loans) : chunk_.bytes);
}

bool Owner::ReserveResult(Seat& seat) const {
  seat.result = seat.channel->Reserve(kResults, ResultBytes(seat));
  if (seat.result == nullptr) return false;
  if (!seat.out_lent && (!results_held_ || &seat == seats_.data()))
    seat.out = seat.result + sizeof(PieceHeader);
  return true;
}

void Owner::Reduce(size_t offset, size_t bytes, const std::byte* own_in, std::byte* own_out,
                   Stores stores) {
  inputs_.clear();
  outputs_.clear();
  if (own_out != nullptr) outputs_.push_back(own_out);
  for (const Seat& seat : seats_) {
    if (seat.channel == nullptr) {
      if (own_in != nullptr) inputs_.push_back(own_in);
      continue;
    }
    if (seat.in != nullptr) inputs_.push_back(seat.in + offset);
    if (seat.out != nullptr) outputs_.push_back(seat.out + offset);
    if (seat.out != nullptr && !seat.out_lent && stores == Stores::kStreaming) {
      stores = own_out != nullptr ? Stores::kFirstStreaming
                                  : Stores::kCached;  // It is about to be sent.
    }
  }
  if (chunk_.contributor == kEveryone) {
    collnet::Reduce(header_.type, header_.op, inputs_, outputs_, bytes / SizeOf(header_.type),
                    stores);
    return;
  }
  for (std::byte* output : outputs_) std::memcpy(output, inputs_[0], bytes);
}

bool Owner::Finish() {
  for (const Seat& seat : seats_) halted_ |= seat.in_lent && seat.channel->Revoked();
  if (halted_) return false;
  for (const Seat& seat : seats_) {
    if (seat.in != nullptr) {
      const uint64_t mark = seat.channel->Skip(kContributions);
      // With no result to tell it, a lender learns from the release that it has its buffer back.
      if (seat.in_lent && seat.result == nullptr) {
        seat.channel->ReleaseNow(kContributions, mark);
      } else {
        seat.channel->Release(kContributions, mark);
      }
    }
    if (seat.result != nullptr) {
      header_.out_lent = static_cast<uint8_t>(seat.out_lent);
      std::byte* data = WriteHeader(seat.result, header_);
      seat.channel->Commit(kResults, ResultBytes(seat));
      if (seat.out == nullptr) seat.channel->Attach(kResults, data, {seats_[0].out, chunk_.bytes});
    }
    if (seat.in_lent || seat.out_lent) {
      seat.channel->CountInPlace(seat.out_lent ? chunk_.bytes : 0, seat.in_lent ? chunk_.bytes : 0);
    }
  }
  started_ = false;
  gathered_ = 0;
  return true;
}

}  // namespace weft::collnet
