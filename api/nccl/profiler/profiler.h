// Turns NCCL's profiler events into the counter page's record of calls.
//
// A call's own start and stop events both fire when it is enqueued. What the GPU does shows in the
// events of its kernel channels, which NCCL's progress thread sends later, naming the call as their
// parent: the call starts with the first of them, and finishes with the last.
#ifndef WEFT_API_NCCL_PROFILER_PROFILER_H_
#define WEFT_API_NCCL_PROFILER_PROFILER_H_

#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <string>

#include "api/nccl/abi.h"
#include "api/nccl/runtime/monitor.h"
#include "metrics/page/writer.h"

namespace weft::nccl {

// One for each communicator. Thread-safe.
class Profiler {
 public:
  static constexpr int kEvents = kCollectiveEvent | kPointToPointEvent | kKernelChannelEvent;

  // `version` is that of the table which NCCL took.
  Profiler(metrics::PageWriter& page, std::shared_ptr<Monitor> monitor,
           const metrics::GroupIdentity& communicator, int nodes, int version);
  // Calls that have not finished were aborted.
  ~Profiler();

  // Before 2.28, NCCL reports only the calls of a group that got a handle. Stop ignores this one.
  static void* GroupHandle();
  // Returns the event's handle, or null for an event of no interest.
  void* Start(const Event& event);
  // `handle` is not null.
  static void Stop(void* handle);

 private:
  struct Series;
  struct Call {
    Profiler& profiler;
    Series& series;
    uint64_t sequence;
    metrics::Route route;
    // Channels that have yet to start. Where NCCL's count is missing or may be too high, it is
    // taken as 1, and the call ends once no channel is running.
    int awaited;
    int running = 0;
    bool started = false;
    bool finished = false;
  };
  // Collectives are numbered alike on all ranks. Sends and receives are not, so they count apart.
  struct Series {
    metrics::GroupRecorder* recorder = nullptr;
    uint64_t entered = 0;
    std::deque<Call> open;  // From the oldest unfinished call to the newest call.
  };

  void* Enter(Series& series, const metrics::Call& call, metrics::Route route, int channels);
  void* EnterCollective(const CollectiveEvent& event);
  void* EnterTransfer(const PointToPointEvent& event);
  void NoteBroadcast(const CollectiveCallEvent& event);
  Call* StartChannel(const void* parent);
  void StopChannel(Call& call);
  void Finish(Call& call) const;

  metrics::PageWriter& page_;
  const std::shared_ptr<Monitor> monitor_;
  const std::string name_;
  const int nodes_;
  const int version_;
  metrics::GroupIdentity identity_;

  std::mutex mutex_;
  std::unique_ptr<metrics::GroupRecorder> transfer_recorder_;  // Opened on first use.
  Series collectives_;
  Series transfers_;
  std::unique_ptr<metrics::GroupRecorder> broadcast_recorder_;  // Opened on first use.
  uint64_t broadcasts_ = 0;

  agent::Agent::Registration on_failure_;
};

}  // namespace weft::nccl

#endif  // WEFT_API_NCCL_PROFILER_PROFILER_H_
