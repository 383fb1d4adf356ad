#ifndef WEFT_COLLNET_STRAND_SHORTCUT_H_
#define WEFT_COLLNET_STRAND_SHORTCUT_H_

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "base/clock.h"
#include "collnet/strand/contributions.h"
#include "collnet/wire/piece.h"
#include "transport/channel/channel.h"

namespace weft::collnet {

// How a caller that takes the shortcut waits for its peers.
struct Patience {
  Nanos span = 0;
  std::optional<absl::FunctionRef<void()>> step_aside;  // Between tries, if they need its core.
};

// A small allreduce from start to end, for a blocking caller with nothing else under way. The
// stages' queues would cost several times what the data does.
//
// Its pieces are those of a chunk that everyone owns, and nothing is consumed before Finish. So
// peers cannot tell which way a rank took, and the stages can take over at any point after Send.
class Shortcut {
 public:
  // One channel per rank, null for `rank`. They must outlive the shortcut.
  Shortcut(int rank, const std::vector<transport::Channel*>& channels)
      : rank_(rank), channels_(channels), contributions_(static_cast<int>(channels.size())) {}

  // Sends to every peer or, if one has no credit, to none.
  bool Send(const PieceHeader& header, std::span<const std::byte> in);
  // Whether every peer's piece has come. If not, missing() is the first that has not.
  bool Gather();
  int missing() const { return contributions_.next(); }
  void Finish(std::byte* out);

 private:
  const int rank_;
  const std::vector<transport::Channel*> channels_;
  Contributions contributions_;
  std::span<const std::byte> in_;
};

}  // namespace weft::collnet

#endif  // WEFT_COLLNET_STRAND_SHORTCUT_H_
