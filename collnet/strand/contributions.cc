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

void Contributions::ReduceCoded(size_t offset, size_t bytes, const std::byte* own,
                                std::span<std::byte* const> outputs, Stores stores) {
  // All tiles together should stay near the core.
  const size_t tile =
      std::clamp(std::bit_floor((64 << 10) / data_.size()), kBlockBytes, 16 * kBlockBytes);
  tiles_.resize(tile * data_.size());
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
