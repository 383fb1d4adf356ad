#include "control/sidecar/prober.h"

#include <algorithm>
#include <vector>

#include "base/status.h"
#include "collnet/communicator.h"
#include "control/admin/limits.h"
#include "control/client/rendezvous.h"
#include "transport/host.h"

namespace weft::control {
namespace {

constexpr Nanos kPatience = 3 * kSecond;
constexpr Nanos kBudget = 200 * kMillisecond;  // For each of the three figures.
constexpr size_t kMaxPings = 1000;
constexpr size_t kFirstBytes = 64 << 10;
constexpr size_t kMaxBytes = 8 << 20;

// An 8-byte allreduce, by which the ends also agree whether to go on.
absl::StatusOr<bool> Both(collnet::Communicator& communicator, bool willing) {
  uint64_t value = willing ? 1 : 0;
  WEFT_RETURN_IF_ERROR(communicator.Run(
      {Kind::kAllreduce, DataType::kUint64, ReduceOp::kMin, kNoRoot, 1}, &value, &value));
  return value == 1;
}

absl::StatusOr<double> Latency(collnet::Communicator& communicator) {
  std::vector<Nanos> times;
  const Nanos deadline = base::Now() + kBudget;
  for (bool more = true; more;) {
    const Nanos start = base::Now();
    WEFT_ASSIGN_OR_RETURN(more, Both(communicator, start < deadline && times.size() < kMaxPings));
    times.push_back(base::Now() - start);
  }
  std::ranges::sort(times);
  return static_cast<double>(times[times.size() / 2]) / kMicrosecond;
}

// Messages grow, so that a slow link is not held for long. The first ones only warm it up.
absl::StatusOr<double> Bandwidth(collnet::Communicator& communicator, int root,
                                 std::vector<std::byte>& buffer) {
  const Nanos deadline = base::Now() + kBudget;
  std::vector<double> mbps;
  bool more = true;
  for (size_t bytes = kFirstBytes; more; bytes = std::min(2 * bytes, kMaxBytes)) {
    if (bytes < kMaxBytes) mbps.clear();
    const Nanos start = base::Now();
    WEFT_RETURN_IF_ERROR(
        communicator.Run({Kind::kBroadcast, DataType::kUint8, ReduceOp::kSum, root, bytes},
                         buffer.data(), buffer.data()));
    WEFT_ASSIGN_OR_RETURN(more, Both(communicator, base::Now() < deadline));
    mbps.push_back(static_cast<double>(8 * bytes * kMicrosecond) /
                   static_cast<double>(base::Now() - start));
  }
  std::ranges::sort(mbps);
  return mbps[mbps.size() / 2];
}

}  // namespace

absl::StatusOr<Measurement> MeasureLink(const transport::HostOptions& options,
                                        const std::string& coordinator, const std::string& name,
                                        int rank) {
  std::vector<std::byte> buffer(kMaxBytes);
  WEFT_ASSIGN_OR_RETURN(const auto host, transport::Host::Create(options));
  WEFT_ASSIGN_OR_RETURN(const auto communicator,
                        collnet::Communicator::Listen(
                            *host, {.size = 2, .mapped_lanes = false, .peer_timeout = kPatience}));
  WEFT_ASSIGN_OR_RETURN(Membership membership, Rendezvous({.coordinator = coordinator,
                                                           .job = kProbeJob,
                                                           .name = name,
                                                           .rank = rank,
                                                           .size = 2,
                                                           .contact = communicator->contact(),
                                                           .timeout = kPatience}));
  WEFT_RETURN_IF_ERROR(
      communicator->Join({.rank = rank, .members = std::move(membership.contacts)}));
  Measurement measurement;
  WEFT_ASSIGN_OR_RETURN(measurement.latency_us, Latency(*communicator));
  WEFT_ASSIGN_OR_RETURN(measurement.forward_mbps, Bandwidth(*communicator, 0, buffer));
  WEFT_ASSIGN_OR_RETURN(measurement.backward_mbps, Bandwidth(*communicator, 1, buffer));
  return measurement;
}

}  // namespace weft::control
