// The profiler's tables. They only translate. NCCL ignores what the events return.
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>

#include "api/nccl/abi.h"
#include "api/nccl/edge.h"
#include "api/nccl/profiler/profiler.h"
#include "api/nccl/runtime/monitor.h"
#include "api/nccl/runtime/runtime.h"
#include "base/status.h"

namespace weft::nccl {
namespace {

metrics::GroupIdentity Identify(uint64_t comm_id, const char* name, int rank, int size) {
  return {.id = comm_id, .name = name == nullptr ? "" : name, .rank = rank, .size = size};
}

template <int kVersion>
Result Init(void** context, uint64_t comm_id, int* wanted_events, const char* name, int nodes,
            int size, int rank, Logger logger) {
  Adopt(logger);
  return Produce(context, [&]() -> absl::StatusOr<Profiler*> {
    WEFT_ASSIGN_OR_RETURN(Runtime * runtime, Runtime::Get());
    *wanted_events = Profiler::kEvents | (kVersion >= 6 ? kCollectiveCallEvent : 0);
    return new Profiler(runtime->agent().page(), Monitor::Join(*runtime, comm_id),
                        Identify(comm_id, name, rank, size), nodes, kVersion);
  });
}

Result Start(void* profiler, void** handle, Event* event) {
  return Produce(handle, [&]() -> absl::StatusOr<void*> {
    return profiler == nullptr ? nullptr : static_cast<Profiler*>(profiler)->Start(*event);
  });
}

Result Stop(void* handle) { return Release<void>(handle, Profiler::Stop); }
Result IgnoreState(void* /*handle*/, int /*state*/, void* /*arguments*/) {
  return Result::kSuccess;
}

Event Upgrade(const auto& old) {
  Event event{.kind = old.kind, .parent = old.parent, .rank = old.rank};
  if (old.kind == kCollectiveEvent) event.collective = old.collective;
  if (old.kind == kPointToPointEvent) event.point_to_point = old.point_to_point;
  return event;
}

template <int kVersion>
constexpr ProfilerTable kProfiler = {kName, Init<kVersion>, Start,
                                     Stop,  IgnoreState,    Delete<Profiler>};

constexpr ProfilerTableV4 kProfilerV4 = {
    .name = kName,
    .init =
        [](void** context, int* wanted_events, const char* name, uint64_t comm_id, int nodes,
           int size, int rank, Logger logger) {
          return Init<4>(context, comm_id, wanted_events, name, nodes, size, rank, logger);
        },
    .start_event =
        [](void* profiler, void** handle, EventV4* old) {
          Event event = Upgrade(*old);
          return Start(profiler, handle, &event);
        },
    .stop_event = Stop,
    .record_event_state = IgnoreState,
    .finalize = Delete<Profiler>,
};

// v3's init says nothing of the communicator. The tuner learns its shape, and the first call brings
// its id and this rank. Thread-safe.
class LateProfiler {
 public:
  explicit LateProfiler(Runtime& runtime)
      : runtime_(runtime), monitor_(Monitor::Begin(runtime, 0)) {}

  void* Start(const EventV3& old) {
    if (old.kind == kGroupEvent) return Profiler::GroupHandle();
    const std::scoped_lock lock(mutex_);
    const Monitor::Shape shape = monitor_->shape();
    const bool call = old.kind == kCollectiveEvent || old.kind == kPointToPointEvent;
    if (!profiler_.has_value() && call && shape.ranks > 0) {
      profiler_.emplace(runtime_.agent().page(), monitor_,
                        Identify(old.comm_id, old.comm_name, old.rank, shape.ranks), shape.nodes,
                        3);
    }
    return profiler_.has_value() ? profiler_->Start(Upgrade(old)) : nullptr;
  }

 private:
  Runtime& runtime_;
  const std::shared_ptr<Monitor> monitor_;
  std::mutex mutex_;
  std::optional<Profiler> profiler_;
};

constexpr ProfilerTableV3 kProfilerV3 = {
    .name = kName,
    .init =
        [](void** context, int* wanted_events) {
          Adopt(nullptr);
          return Produce(context, [&]() -> absl::StatusOr<LateProfiler*> {
            WEFT_ASSIGN_OR_RETURN(Runtime * runtime, Runtime::Get());
            *wanted_events = Profiler::kEvents;
            return new LateProfiler(*runtime);
          });
        },
    .start_event =
        [](void* late, void** handle, EventV3* event) {
          return Produce(handle, [&]() -> absl::StatusOr<void*> {
            return late == nullptr ? nullptr : static_cast<LateProfiler*>(late)->Start(*event);
          });
        },
    .stop_event = Stop,
    .record_event_state = IgnoreState,
    .finalize = Delete<LateProfiler>,
};

}  // namespace

#pragma GCC visibility push(default)
extern "C" {
extern const ProfilerTableV3 ncclProfiler_v3 = kProfilerV3;
extern const ProfilerTableV4 ncclProfiler_v4 = kProfilerV4;
extern const ProfilerTable ncclProfiler_v5 = kProfiler<5>;
extern const ProfilerTable ncclProfiler_v6 = kProfiler<6>;
}
#pragma GCC visibility pop

}  // namespace weft::nccl
