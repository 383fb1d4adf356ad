// What a process says to have its sidecar run one of its communicators. Each has a connection of
// its own to the sidecar's socket, and ends with it.
#ifndef WEFT_COLLNET_AGENT_TENANCY_H_
#define WEFT_COLLNET_AGENT_TENANCY_H_

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "base/clock.h"
#include "base/signature.h"
#include "base/versions.h"

namespace weft::agent::tenancy {

// The first message on the connection, with the process's counter page. The reply comes once the
// ranks have met; its value is the group's id.
struct Join {
  base::Versions versions;
  uint64_t incarnation = 0;
  std::string job;
  std::string attempt;
  std::string name;
  int32_t rank = 0;
  int32_t size = 0;
  Nanos join_timeout = 0;
  Nanos peer_timeout = 0;
  bool mapped_lanes = true;
  uint8_t reducers = 0;     // A ReducerUse.
  uint8_t compression = 0;  // A Compression.

  void Fields(auto& visit) {
    visit(versions.oldest, incarnation, job, attempt, name, rank, size, join_timeout, peer_timeout,
          mapped_lanes, reducers);
    visit.Appended(versions.newest, versions.features, compression);
  }
};

// Slots are in the page, for the sidecar to record in. The reply's value says whether the group is
// on one host.
struct Connect {
  uint64_t slot = 0;
};
// First for the process's CPU, then perhaps for its GPU. The reply brings a descriptor.
struct OpenFifo {
  uint64_t slot = 0;
};
// The reply brings a memfd, and its value is the buffer's id in loans.
struct Allocate {
  uint64_t bytes = 0;
};
struct Free {
  uint64_t id = 0;
};
// These two have no reply. After Leave the sidecar closes the connection.
struct Abort {
  std::string reason;

  void Fields(auto& visit) { visit(reason); }
};
struct Leave {
  void Fields(auto& /*visit*/) {}
};
// Only for a sidecar whose reply to the Join had `has_pairs`.
struct ObservePairs {
  uint64_t slot = 0;
};
// Starts sends and receives. The buffer holds a Manifest, that many Parcels, and their data, end to
// end.
struct Exchange {
  uint64_t buffer = 0;
  uint64_t parcels = 0;
};
struct Manifest {
  // The sidecar sets it to 1 if all have succeeded. A failure comes by the FIFO.
  uint64_t done = 0;
  int64_t sender = 0;    // Of the last receive to be matched.
  uint64_t awaited = 0;  // The process sets it, as on collnet::Request.
};
struct Parcel {
  uint64_t count = 0;
  int32_t peer = 0;
  int32_t tag = 0;
  Kind kind = Kind::kSend;
  DataType type = DataType::kUint8;
};
using Request =
    std::variant<Connect, OpenFifo, Allocate, Free, Abort, Leave, ObservePairs, Exchange>;

struct Reply {
  int32_t code = 0;  // An absl::StatusCode.
  std::string message;
  uint64_t value = 0;
  std::vector<std::string> lanes;
  bool has_codecs = false;  // These two answer a Join.
  bool has_pairs = false;   // It also knows the collectives after the barrier.

  void Fields(auto& visit) {
    visit(code, message, value, lanes);
    visit.Appended(has_codecs, has_pairs);
  }
};

}  // namespace weft::agent::tenancy

#endif  // WEFT_COLLNET_AGENT_TENANCY_H_
