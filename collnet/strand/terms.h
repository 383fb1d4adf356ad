// The two ends of a contribution that names its terms. See collnet/plan/placement.h.
#ifndef WEFT_COLLNET_STRAND_TERMS_H_
#define WEFT_COLLNET_STRAND_TERMS_H_

#include <cstddef>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "collnet/kernels/reduce.h"
#include "collnet/plan/placement.h"
#include "collnet/strand/backlog.h"
#include "collnet/strand/flights.h"
#include "collnet/wire/piece.h"

namespace weft::collnet {

// Finds this host's terms in a stripe's input. That is fed in one range, and holds the terms one
// after the other, each with all its slices.
class OwnTerms {
 public:
  using Visitor = absl::FunctionRef<void(const Term& term, std::span<const std::byte> data)>;

  // Both must outlive it. `placement` is null if the strand's members are ranks.
  OwnTerms(const Placement* placement, int host, const Backlog& backlog)
      : placement_(placement), host_(host), backlog_(backlog) {}

  bool Named(const Signature& signature) const {
    return placement_ != nullptr && placement_->NamesTerms(signature);
  }
  // The rest need that. What to reserve, so that all the records of a chunk are sure to fit.
  size_t Room(const Signature& signature, size_t chunk_bytes) const;
  void ForEach(const Flight& flight, Visitor visit) const;
  // The same with the data as its owner would decode it, which is valid during the visit.
  void ForEachRounded(const Flight& flight, Visitor visit);

 private:
  const Placement* const placement_;
  const int host_;
  const Backlog& backlog_;
  std::vector<std::byte> rounded_;
};

// Collects the terms of one chunk, in any order, and finishes their reduction. Not thread-safe.
class TermSum {
 public:
  void Begin(const PieceHeader& header, size_t chunk_bytes);
  // `piece` is of that chunk, and must stay until the sum is made. False if it cannot be decoded.
  bool Add(const Piece& piece, int sender);
  // `data` is raw, and must stay unless it is to be copied.
  void Add(Subtree subtree, std::span<const std::byte> data, bool copy);
  // If the terms are not those of one tree, it returns the sender of the first that does not fit.
  std::optional<int> Reduce(std::span<std::byte* const> outputs);

 private:
  std::span<std::byte> Scratch(size_t bytes);

  PieceHeader header_;
  size_t chunk_bytes_ = 0;
  std::vector<SubtreeValue> values_;
  std::vector<std::vector<std::byte>> scratch_;  // By value.
  size_t scratch_bytes_ = 0;
  std::vector<std::pair<int32_t, int>> senders_;  // Each term's first rank, and who sent it.
  SubtreeReducer reducer_;
};

}  // namespace weft::collnet

#endif  // WEFT_COLLNET_STRAND_TERMS_H_
