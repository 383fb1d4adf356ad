#ifndef WEFT_COLLNET_SESSION_DEPARTURES_H_
#define WEFT_COLLNET_SESSION_DEPARTURES_H_

#include <cstdint>
#include <optional>

#include "absl/strings/str_cat.h"
#include "collnet/wire/messages.h"

namespace weft::collnet {

// Ranks may finish and leave one by one. That is a fault only once another calls a collective that
// they took no part in. Belongs to one session.
class Departures {
 public:
  void Add(int rank, const Goodbye& goodbye) {
    if (goodbye.collectives >= collectives_) return;
    collectives_ = goodbye.collectives;
    rank_ = rank;
  }

  // Whether every rank that has left took part in that many collectives.
  bool Allow(uint64_t collectives) const { return collectives <= collectives_; }
  std::optional<Failure> Check(int own_rank, uint64_t collectives) const {
    if (Allow(collectives)) return std::nullopt;
    return Failure{absl::StatusCode::kUnavailable, metrics::ErrorKind::kPeerLost, rank_,
                   absl::StrCat("rank ", rank_, " left after ", collectives_,
                                " collectives, but rank ", own_rank, " called another")};
  }

 private:
  // The rank that left after the fewest.
  uint64_t collectives_ = UINT64_MAX;
  int rank_ = 0;
};

}  // namespace weft::collnet

#endif  // WEFT_COLLNET_SESSION_DEPARTURES_H_
