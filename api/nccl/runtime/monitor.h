#ifndef WEFT_API_NCCL_RUNTIME_MONITOR_H_
#define WEFT_API_NCCL_RUNTIME_MONITOR_H_

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>

#include "absl/status/status.h"
#include "api/nccl/runtime/place.h"
#include "api/nccl/runtime/runtime.h"
#include "metrics/page/group_recorder.h"

namespace weft::nccl {

// Joins what the tables each know of one communicator: the profiler has its ranks and its slot of
// the counter page, and the net and CollNet see progress, silences and failures. Any of the three
// may be missing. Thread-safe, and its lock is taken last.
class Monitor {
 public:
  // NCCL runs a communicator's inits on one thread, the net's first. The id alone would not do,
  // since one process may hold several of the ranks. Join begins anew if the net is not Weft's.
  static std::shared_ptr<Monitor> Begin(Runtime& runtime, uint64_t comm_id);
  static std::shared_ptr<Monitor> Join(Runtime& runtime, uint64_t comm_id);

  // From the profiler. The slot stays open for as long as the monitor lives.
  metrics::GroupRecorder& Open(const metrics::GroupIdentity& identity);
  Place place() const { return {runtime_.rank(), rank_.load()}; }

  void AddNetTraffic(const metrics::Traffic& traffic, const metrics::CodecBytes& codec_bytes);
  // Some data has moved, so a long collective is not stuck.
  void Advanced();
  // `peer` and `culprit` are ranks in the communicator, or -1.
  void SetSilence(int peer, Nanos silence);
  // Only the first failure counts.
  void Failed(const absl::Status& cause, int culprit = -1);
  // Records that NCCL has let go with work unfinished, and returns that for the peers.
  absl::Status Abandoned();
  // For a failure that is recorded elsewhere.
  void Stop() { stopped_.store(true); }
  // Kernels that end from now on have been aborted.
  bool stopped() const { return stopped_.load(); }

 private:
  Monitor(Runtime& runtime, uint64_t comm_id) : runtime_(runtime), comm_id_(comm_id) {}

  Runtime& runtime_;
  const uint64_t comm_id_;
  std::atomic<int> rank_{-1};
  std::atomic<bool> stopped_{false};

  std::mutex mutex_;
  std::unique_ptr<metrics::GroupRecorder> recorder_;
  uint64_t advances_ = 0;
};

}  // namespace weft::nccl

#endif  // WEFT_API_NCCL_RUNTIME_MONITOR_H_
