// What a process says to have its sidecar run one of its communicators. Each has a connection of
// its own to the sidecar's socket, and ends with it.
#ifndef WEFT_COLLNET_AGENT_TENANCY_H_
#define WEFT_COLLNET_AGENT_TENANCY_H_

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "base/clock.h"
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
using Request = std::variant<Connect, OpenFifo, Allocate, Free, Abort, Leave>;

struct Reply {
  int32_t code = 0;  // An absl::StatusCode.
  std::string message;
  uint64_t value = 0;
  std::vector<std::string> lanes;
  bool has_codecs = false;  // To a Join.

  void Fields(auto& visit) {
    visit(code, message, value, lanes);
    visit.Appended(has_codecs);
  }
};

}  // namespace weft::agent::tenancy

#endif  // WEFT_COLLNET_AGENT_TENANCY_H_
