// What a rank and its sidecar say to each other: one message a packet. base/encoding.h says how
// they are written, and how they may grow.
#ifndef WEFT_COLLNET_AGENT_MESSAGES_H_
#define WEFT_COLLNET_AGENT_MESSAGES_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "absl/status/status.h"
#include "base/versions.h"
#include "collnet/agent/tenancy.h"
#include "collnet/group_options.h"
#include "transport/fabric/link_load.h"

namespace weft::agent {

// What this build speaks on the socket. Release 1's sidecars take only a process whose oldest
// version is 1.
inline constexpr base::Versions kSocketVersions = {.oldest = 1, .newest = 1};

// For the sidecar: refuses, with kUnimplemented, a process that has no version in common with it.
absl::Status CheckVersions(const base::Versions& process);

// The sidecar cuts longer text, and drops further notes.
inline constexpr size_t kMaxTextBytes = 256;
inline constexpr size_t kMaxNotes = 8;
inline constexpr size_t kMaxLaneLines = 48;

// Who a process is, for labels and verdicts.
struct Identity {
  std::string job;
  std::string attempt;
  // In the whole job. The process is left out of verdicts while its rank is -1.
  int32_t rank = -1;
  int32_t world_size = 0;
  std::string pod;
  std::string node;
  std::string gpu;
  std::string provider;
  std::string interfaces;
  std::string nccl_abi;
  std::vector<std::string> notes;  // Shown by `weftctl status`.
  std::vector<std::string> lanes;  // Shown by `weftctl lanes`.

  // Those that are new, and fit.
  void AddLanes(const std::vector<std::string>& lines);

  void Fields(auto& visit) {
    visit(job, attempt, rank, world_size, pod, node, gpu, provider, interfaces, nccl_abi, notes,
          lanes);
  }
};

// A rank's first message on each connection. The counter page's memfd travels with it.
struct Announce {
  base::Versions versions;
  uint64_t incarnation = 0;  // Random: process ids mean nothing across namespaces.
  int32_t pid = 0;           // As the process sees it, for people.
  std::string release;
  Identity identity;
  std::vector<int32_t> ancestors;  // Their ids, in the same way.

  void Fields(auto& visit) {
    visit(versions.oldest, incarnation, pid, release, identity);
    visit.Appended(versions.newest, versions.features);
    visit.Appended(ancestors);
  }
};

// Replaces the identity that was announced, except for the job and the attempt.
struct Reidentify {
  Identity identity;

  void Fields(auto& visit) { visit(identity); }
};

// From weftctl, which has the socket's path but not the admin service's address.
struct FindAdmin {
  void Fields(auto& /*visit*/) {}
};

// From a group's rank 0. The sidecar looks for reducers until the Release, or the connection's end.
struct LeaseRequest {
  uint64_t group_id = 0;  // Random, and the same on all of the group's ranks.
  int32_t ranks = 0;
  uint32_t mbps = 0;             // What one rank's link carries, or 0 if that is unknown.
  base::Versions wire_versions;  // The group's, which need not be the sidecar's.
  int32_t strands = 1;
  std::string device;  // Tells it from the node's others, if the group keeps to one.

  void Fields(auto& visit) {
    visit(group_id, ranks, mbps);
    visit.Appended(wire_versions, strands, device);
  }
};

struct Release {
  uint64_t group_id = 0;

  void Fields(auto& visit) { visit(group_id); }
};

// Twice a second, to a sidecar that has sent a Welcome.
struct LinkReport {
  uint32_t mbps = 0;  // What the links say that they carry, or 0 if that is unknown.
  transport::LinkLoad load;

  void Fields(auto& visit) { visit(mbps, load); }
};

// From `weftctl exec`, which has had a signal to stop. It speaks for the job's ranks below it.
struct Stopping {
  std::string job;
  int32_t pid = 0;

  void Fields(auto& visit) { visit(job, pid); }
};

using ToSidecar = std::variant<Announce, Reidentify, FindAdmin, LeaseRequest, Release,
                               tenancy::Join, LinkReport, Stopping>;

// The sidecar does not watch this process, and says why.
struct Refusal {
  std::string reason;

  void Fields(auto& visit) { visit(reason); }
};

// An operator wants every group of the process to fail.
struct Abort {
  std::string reason;

  void Fields(auto& visit) { visit(reason); }
};

struct AdminAddress {
  std::string address;

  void Fields(auto& visit) { visit(address); }
};

// The answer to a LeaseRequest, and later the reducers that have come since.
struct LeaseNews {
  uint64_t group_id = 0;
  collnet::ReducerNews news;

  void Fields(auto& visit) { visit(group_id, news); }
};

// The sidecar watches this process, and speaks these versions.
struct Welcome {
  base::Versions versions;

  void Fields(auto& visit) { visit(versions); }
};

// Another process of the pod has ended or failed, in a collective that this one waits in.
struct NeighbourLost {
  uint64_t group_id = 0;
  int32_t member = 0;  // Its rank in that group.
  std::string reason;

  void Fields(auto& visit) { visit(group_id, member, reason); }
};

using ToRank = std::variant<Refusal, Abort, AdminAddress, LeaseNews, Welcome, NeighbourLost>;

std::string Encode(ToSidecar message);
std::string Encode(ToRank message);
// Nothing for a message that is malformed or unknown.
std::optional<ToSidecar> DecodeToSidecar(std::string_view bytes);
std::optional<ToRank> DecodeToRank(std::string_view bytes);

}  // namespace weft::agent

#endif  // WEFT_COLLNET_AGENT_MESSAGES_H_
