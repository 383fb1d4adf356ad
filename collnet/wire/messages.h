// What ranks and reducers say on control links. base/encoding.h says how these may grow.
#ifndef WEFT_COLLNET_WIRE_MESSAGES_H_
#define WEFT_COLLNET_WIRE_MESSAGES_H_

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "absl/status/status.h"
#include "base/signature.h"
#include "collnet/group_options.h"
#include "collnet/plan/epoch.h"
#include "metrics/group_observer.h"

namespace weft::collnet {

// The first message between two ranks.
struct Member {
  int32_t rank = 0;
  int32_t size = 0;
  std::vector<std::string> strands;  // A listen handle for each bulk strand that it can run.
  base::CpuPool cpu_pool;            // These two are as in GroupOptions.
  Compression compression = Compression::kOff;
  // It knows Placed, Leased and Knock, which are sent only if all ranks do.
  bool full_service = false;

  void Fields(auto& visit) {
    visit(rank, size);
    visit.Appended(strands, cpu_pool, compression, full_service);
  }
};

// "My oldest collective is this one, and it is not moving": see session/stall_probe.h.
struct Waiting {
  uint64_t sequence = 0;
  Signature signature;

  void Fields(auto& visit) {
    visit(sequence, signature.kind, signature.type, signature.op, signature.root, signature.count,
          signature.by_ipc);
    visit.Appended(signature.int8);
  }
};

// The group's first error. Every rank passes it on before it closes, so all cite one cause.
// From a reducer: a record that it cannot use, in words that follow the reducer's name.
struct Failure {
  absl::StatusCode code = absl::StatusCode::kInternal;
  metrics::ErrorKind kind = metrics::ErrorKind::kLocal;
  int32_t culprit = -1;
  std::string message;

  void Fields(auto& visit) { visit(code, kind, culprit, message); }
};

// To ranks and reducers: the link closes next, and that is no fault.
struct Goodbye {
  uint64_t collectives = 0;
  uint64_t chunks = 0;
};

// A change of epoch is three rounds, led by rank 0: Propose and Reached, Pause and Paused, Commit.
struct Candidate {
  uint32_t id = 0;
  ReducerOffer offer;

  void Fields(auto& visit) { visit(id, offer); }
};
struct Propose {
  std::vector<Candidate> candidates;  // New reducers to dial.

  void Fields(auto& visit) { visit(candidates); }
};
struct Unreached {
  uint32_t id = 0;
  ReducerRefusal refusal;

  void Fields(auto& visit) { visit(id, refusal); }
};
struct Reached {
  std::vector<Unreached> failures;
  uint32_t link_mbps = 0;
  bool one_host = false;
  bool requires_reducers = false;

  void Fields(auto& visit) { visit(failures, link_mbps, one_host, requires_reducers); }
};
struct Pause {
  void Fields(auto& /*visit*/) {}
};
struct Paused {
  uint64_t chunk = 0;
};
struct Commit {
  Epoch epoch;
  std::vector<ReducerRefusal> fallbacks;
  uint8_t strands = 0;  // Bulk strands. The same in all of a group's epochs.

  void Fields(auto& visit) {
    visit(epoch, fallbacks);
    visit.Appended(strands);
  }
};

// From a reducer to rank 0: the bandwidth that the group may plan with. 0 asks it to leave.
struct Grant {
  uint32_t mbps = 0;
};

// Finishing a reducer's chunks without it: see salvage.h.
struct Departure {
  uint32_t id = 0;
  uint64_t taken = 0;
  std::string loss;  // Empty unless the reducer was lost.

  void Fields(auto& visit) { visit(id, taken, loss); }
};
struct Left {
  std::vector<Departure> departures;

  void Fields(auto& visit) { visit(departures); }
};
struct Salvaged {
  uint32_t id = 0;
  uint64_t index = 0;
  bool result = false;  // Or a contribution.
  std::string bytes;    // A piece.

  void Fields(auto& visit) { visit(id, index, result, bytes); }
};

// To all, once a rank has reached them: whom it shares memory with. See session/survey.h.
struct Placed {
  int32_t lowest = 0;  // These two count the rank itself.
  int32_t sharers = 0;
  bool requires_reducers = false;
  std::string handle;  // For those ranks, if they are some of the others and not all.

  void Fields(auto& visit) { visit(lowest, sharers, requires_reducers, handle); }
};
// From rank 0 to another rank of its host: reducers for a bulk strand that this one carries.
struct Leased {
  int32_t strand = 0;
  ReducerNews news;

  void Fields(auto& visit) { visit(strand, news); }
};
// Asks for a channel for sends and receives, or answers that.
struct Knock {
  std::string handle;

  void Fields(auto& visit) { visit(handle); }
};

using Message = std::variant<Member, Waiting, Failure, Goodbye, Propose, Reached, Pause, Paused,
                             Commit, Grant, Left, Salvaged, Placed, Leased, Knock>;

}  // namespace weft::collnet

#endif  // WEFT_COLLNET_WIRE_MESSAGES_H_
