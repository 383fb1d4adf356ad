#include "collnet/session/stall_probe.h"

#include <cstdint>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "transport/loop/task.h"

namespace weft::collnet {
namespace {

using absl::StatusCode;
using metrics::ErrorKind;

// Ample for probes to name a disagreement first.
constexpr int kPatienceTicks = transport::Ticks(3 * kSecond);

}  // namespace

std::optional<Failure> ProbeStall(int stalled_ticks, Mesh& mesh, const Backlog& backlog,
                                  const Strand& strand) {
  if (stalled_ticks == 0 || (stalled_ticks > kPatienceTicks && stalled_ticks % 4 != 0))
    return std::nullopt;
  const uint64_t sequence = backlog.oldest();
  const Waiting waiting{sequence, backlog[sequence].signature};
  // If any two ranks disagree, then some rank and the next do, whatever route the data takes.
  const int next = (mesh.rank() + 1) % mesh.size();
  const int blocker = strand.blame().Blocker();
  mesh.Send(next, waiting);
  if (blocker != kNobody && blocker != next) mesh.Send(blocker, waiting);
  if (stalled_ticks < kPatienceTicks) return std::nullopt;

  const std::string where =
      absl::StrCat(" collective ", sequence, ", ", ToString(waiting.signature));
  if (strand.found_stray()) {
    return Failure{.code = StatusCode::kFailedPrecondition,
                   .kind = ErrorKind::kMismatch,
                   .message = absl::StrCat("ranks disagree: rank ", mesh.name(),
                                           " got data for another call in", where)};
  }
  const int rank = strand.blame().Awaited();
  if (rank == kNobody || !mesh.HasLeft(rank)) return std::nullopt;
  return Failure{StatusCode::kUnavailable, ErrorKind::kPeerLost, mesh.NameOf(rank),
                 absl::StrCat("rank ", mesh.NameOf(rank), " left before rank ", mesh.name(),
                              " had its data for", where)};
}

std::optional<Failure> CompareCalls(int own_rank, const Backlog& backlog, int rank,
                                    const Waiting& waiting) {
  const std::optional<Signature> own = backlog.Find(waiting.sequence);
  if (!own.has_value() || *own == waiting.signature) return std::nullopt;
  std::string first = absl::StrCat("rank ", own_rank, " called ", ToString(*own));
  std::string second = absl::StrCat("rank ", rank, " called ", ToString(waiting.signature));
  if (rank < own_rank) std::swap(first, second);
  return Failure{.code = StatusCode::kFailedPrecondition,
                 .kind = ErrorKind::kMismatch,
                 .message = absl::StrCat("ranks disagree on collective ", waiting.sequence, ": ",
                                         first, ", but ", second)};
}

}  // namespace weft::collnet
