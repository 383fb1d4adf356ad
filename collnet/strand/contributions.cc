#include "collnet/strand/contributions.h"

#include <algorithm>
#include <bit>

namespace weft::collnet {

std::optional<Contributions::Taken> Contributions::TakeCoded(const Piece& piece) {
  Coded coded{next_};
  if (!coded.decoder.Open(piece.header.codec, header_.type, piece.data, chunk_bytes_)) {
    corrupt_ = next_;
    return std::nullopt;
  }
  coded_.push_back(coded);
  data_[next_++] = nullptr;
  return Taken{.results_taken = piece.header.taken, .duty = piece.header.duty};
}

std::optional<Contributions::Taken> Contributions::TakeTerm(const Piece& piece) {
  term_bytes_ += chunk_bytes_ * piece.widening(header_);
  if (piece.lends() || term_bytes_ > max_chunk_ || !terms_.Add(piece, next_)) {
    corrupt_ = next_;
    return std::nullopt;
  }
  const bool more = piece.term().more != 0;
  if (!more) {
    term_bytes_ = 0;
    Skip();
  }
  return Taken{.results_taken = piece.header.taken, .duty = piece.header.duty, .more = more};
}

void Contributions::ReduceTerms(std::span<std::byte* const> outputs) {
  if (const std::optional<int> culprit = terms_.Reduce(outputs)) corrupt_ = *culprit;
}

// All tiles together should stay near the core.
size_t Contributions::PrepareTiles() {
  const size_t tile =
      std::clamp(std::bit_floor((64 << 10) / data_.size()), kBlockBytes, 16 * kBlockBytes);
  tiles_.resize(tile * data_.size());
  return tile;
}

void Contributions::Spread(size_t offset, size_t bytes, const std::byte* own, std::byte* out,
                           size_t stride, Stores stores) {
  for (int rank = 0; rank < next_; ++rank) {
    std::byte* const to = out + rank * stride;
    if (rank == own_ && to != own) collnet::Copy(to, own, bytes, stores);
    if (data_[rank] != nullptr) collnet::Copy(to, data_[rank] + offset, bytes, stores);
  }
  for (Coded& coded : coded_) {
    const size_t tile = PrepareTiles();
    for (size_t done = 0; done < bytes && corrupt_ < 0;) {
      const std::span<const std::byte> part =
          coded.decoder.From(offset + done, {&tiles_[coded.rank * tile], tile});
      if (part.empty()) {
        corrupt_ = coded.rank;
        return;
      }
      const size_t step = std::min(part.size(), bytes - done);
      collnet::Copy(out + coded.rank * stride + done, part.data(), step, stores);
      done += step;
    }
  }
}

void Contributions::ReduceCoded(size_t offset, size_t bytes, const std::byte* own,
                                std::span<std::byte* const> outputs, Stores stores) {
  const size_t tile = PrepareTiles();
  outputs_.assign(outputs.begin(), outputs.end());
  for (size_t done = 0; done < bytes && corrupt_ < 0;) {
    size_t step = bytes - done;
    inputs_.clear();
    auto coded = coded_.begin();
    for (int rank = 0; rank < next_; ++rank) {
      if (rank == own_) inputs_.push_back(own + done);
      if (data_[rank] != nullptr) inputs_.push_back(data_[rank] + offset + done);
      if (coded == coded_.end() || coded->rank != rank) continue;
      const std::span<const std::byte> part =
          (coded++)->decoder.From(offset + done, {&tiles_[rank * tile], tile});
      if (part.empty()) {
        corrupt_ = rank;
        return;
      }
      inputs_.push_back(part.data());
      step = std::min(step, part.size());
    }
    // It copies a single input unchanged.
    collnet::Reduce(header_.type, header_.op, inputs_, outputs_, step / SizeOf(header_.type),
                    stores);
    for (std::byte*& output : outputs_) output += step;
    done += step;
  }
}

}  // namespace weft::collnet
