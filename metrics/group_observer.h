#ifndef WEFT_METRICS_GROUP_OBSERVER_H_
#define WEFT_METRICS_GROUP_OBSERVER_H_

#include <cstdint>
#include <string_view>

#include "base/signature.h"
#include "metrics/codec_bytes.h"

namespace weft::metrics {

// How a collective travelled: everyone to everyone, through owning ranks, or partly through
// reducers.
enum class Path : uint8_t { kDirect, kRanks, kReducers };
enum class LaneKind : uint8_t { kFabric, kMapped };
enum class ErrorKind : uint8_t {
  kMismatch,
  kPeerLost,
  kPeerTimeout,
  kReducerLost,
  kAborted,
  kLocal
};
enum class FallbackReason : uint8_t { kAbsent, kFull, kIncompatible, kUnreachable };

// Totals since the group connected.
struct Traffic {
  uint64_t sent_bytes = 0;
  uint64_t received_bytes = 0;
  uint64_t retries = 0;        // Posts that the provider refused, and frames sent again.
  uint64_t credit_stalls = 0;  // Times a sender ran out of slots.

  Traffic& operator+=(const Traffic& other) {
    sent_bytes += other.sent_bytes;
    received_bytes += other.received_bytes;
    retries += other.retries;
    credit_stalls += other.credit_stalls;
    return *this;
  }
};

// The reducer that serves a group worst. The name is empty if all is well.
struct ReducerTrouble {
  std::string_view name;
  int64_t silence = 0;  // Nanoseconds for which it has not answered. If 0, it is only slow:
  int percent = 100;    // what it carries, of what it should.

  bool WorseThan(const ReducerTrouble& other) const {
    return silence != other.silence ? silence > other.silence : percent < other.percent;
  }
};

// What one rank of one group reports; the counter page implements it. Calls come one at a time,
// under the group's progress loop, and are on the data path: no lock, allocation or system call.
// Times are CLOCK_MONOTONIC nanoseconds. Peers are ranks in the group. The defaults ignore
// everything.
class GroupObserver {
 public:
  virtual ~GroupObserver() = default;

  // Sequence numbers count from 0. Collectives finish in order, each exactly once. One that is
  // called on a failed group is entered and finished at once.
  virtual void Entered(uint64_t /*sequence*/, const Signature& /*signature*/, int64_t /*now*/) {}
  virtual void Finished(uint64_t /*sequence*/, Path /*path*/, bool /*ok*/, int64_t /*now*/) {}

  // The rest of these come about ten times a second while the progress loop runs, busy or idle.
  virtual void Beat(int64_t /*now*/) {}
  // `pieces` grows whenever any data of a collective is consumed.
  virtual void Progress(uint64_t /*pieces*/) {}
  virtual void SetTraffic(LaneKind /*lane*/, bool /*with_reducers*/, const Traffic& /*totals*/) {}
  // Since the last call.
  virtual void AddCodecBytes(const CodecBytes& /*bytes*/) {}
  // How long `peer` has not been heard from, or has left data unacknowledged; 0 when all is well.
  virtual void SetSilence(int /*peer*/, int64_t /*nanoseconds*/) {}
  virtual void SetReducerTrouble(const ReducerTrouble& /*worst*/) {}

  // This rank could do nothing for that long but wait for `peer`'s contribution or, on a rank that
  // owns no chunk, a reducer named `peer` as the last to arrive. Long waits are reported in parts.
  virtual void WaitedFor(int /*peer*/, int64_t /*nanoseconds*/) {}

  virtual void FellBack(FallbackReason /*reason*/) {}
  virtual void EnteredEpoch(uint32_t /*epoch*/, int /*reducers*/) {}

  // The group's first error, at most once. `culprit` is the rank that it names, or -1.
  virtual void Failed(ErrorKind /*kind*/, int /*culprit*/, std::string_view /*message*/) {}
};

}  // namespace weft::metrics

#endif  // WEFT_METRICS_GROUP_OBSERVER_H_
