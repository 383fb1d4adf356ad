#ifndef WEFT_API_NCCL_RUNTIME_MONITOR_H_
#define WEFT_API_NCCL_RUNTIME_MONITOR_H_

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>

#include "absl/status/status.h"
#include "api/nccl/runtime/place.h"
#include "api/nccl/runtime/runtime.h"
#include "metrics/page/group_recorder.h"

namespace weft::nccl {

// Joins what the tables each know of one communicator: the profiler has its ranks and its slot of
// the counter page, and the net and CollNet see progress, silences and failures. Any of the three
// may be missing. Thread-safe, and its lock is taken last.
class Monitor : public std::enable_shared_from_this<Monitor> {
 public:
  struct alignas(8) Shape {
    int ranks;
    int nodes;
  };
  using FailureHandler = std::function<void(const absl::Status& cause)>;

  // NCCL runs a communicator's inits on one thread, the net's first. The id alone would not do,
  // since one process may hold several of the ranks. Join begins anew if the net is not Weft's.
  static std::shared_ptr<Monitor> Begin(Runtime& runtime, uint64_t comm_id);
  static std::shared_ptr<Monitor> Join(Runtime& runtime, uint64_t comm_id);
  // For the tuner, which comes last. Null if there is none.
  static std::shared_ptr<Monitor> Find(std::optional<uint64_t> comm_id);

  // Before 2.28, NCCL never tells the net or CollNet which communicator it serves. They share a
  // monitor for each service thread, which speaks for the profiler's once both have been seen on
  // one progress thread.
  static std::shared_ptr<Monitor> OfServiceThread(Runtime& runtime);
  void MarkProgressThread();
  void FollowProgressThread();

  // From the profiler. The slot stays open for as long as the monitor lives.
  metrics::GroupRecorder& Open(const metrics::GroupIdentity& identity);
  Place place() const { return {runtime_.rank(), leader().rank_.load()}; }
  // From the tuner, for a profiler that is not told.
  void set_shape(Shape shape) { shape_.store(shape); }
  Shape shape() const { return shape_.load(); }

  void AddNetTraffic(const metrics::Traffic& traffic, const metrics::CodecBytes& codec_bytes);
  // Some data has moved, so a long collective is not stuck.
  void Advanced();
  void SetSilence(Place peer, Nanos silence);
  // Only the first failure counts.
  void Failed(const absl::Status& cause, Place culprit = {}) {
    Record(cause, culprit, /*counts=*/true);
  }
  // For one that another recorder has counted.
  void Echo(const absl::Status& cause) { Record(cause, {}, /*counts=*/false); }
  // Records that NCCL has let go with work unfinished, and returns that for the peers.
  absl::Status Abandoned();
  // Kernels that end from now on have been aborted.
  bool stopped() const { return leader().stopped_.load(); }
  // The first failure.
  absl::Status status();

  // `handler` runs as on Agent::OnAbort, once the failure is recorded: when an operator aborts the
  // job, or another rank of this node will never finish a collective. The monitor must outlive the
  // registration.
  [[nodiscard]] agent::Agent::Registration OnOutsideFailure(const FailureHandler& handler);

 private:
  Monitor(Runtime& runtime, uint64_t comm_id) : runtime_(runtime), comm_id_(comm_id) {}

  Monitor& leader() const { return *leader_.load(std::memory_order_acquire); }
  void Record(const absl::Status& cause, Place culprit, bool counts);
  // A rank in the communicator, or -1. Needs mutex_.
  int MemberAt(Place place) const;

  Runtime& runtime_;
  std::atomic<uint64_t> comm_id_;
  std::atomic<int> rank_{-1};
  std::atomic<Shape> shape_{Shape{0, 0}};
  std::atomic<bool> stopped_{false};
  std::atomic<Monitor*> leader_{this};

  std::mutex mutex_;
  std::shared_ptr<Monitor> followed_;
  std::unique_ptr<metrics::GroupRecorder> recorder_;
  bool whole_job_ = false;  // Its ranks are the job's.
  uint64_t advances_ = 0;
  absl::Status status_;
};

}  // namespace weft::nccl

#endif  // WEFT_API_NCCL_RUNTIME_MONITOR_H_
