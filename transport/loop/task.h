#ifndef WEFT_TRANSPORT_LOOP_TASK_H_
#define WEFT_TRANSPORT_LOOP_TASK_H_

#include <cstdint>
#include <vector>

#include "base/clock.h"

namespace weft::transport {

// Timeouts count ticks, not clock time, so a process that was frozen blames nobody when it thaws.
inline constexpr Nanos kTick = 100 * kMillisecond;
constexpr int Ticks(Nanos span) { return static_cast<int>((span + kTick - 1) / kTick); }

// What may end a progress loop's sleep, besides its sockets and the next tick.
struct SleepPlan {
  std::vector<int> fds;
  bool briefly = false;  // Some work has no descriptor to announce it.
  bool cancel = false;   // There is work already.
};

// What a task wants of its loop when a pass finds nothing to do. The loop goes by the most
// demanding.
enum class Pace : uint8_t {
  kIndifferent,
  kBatching,   // So much is queued that packets may gather for a while, to be read in fewer calls.
  kStreaming,  // Enough is under way to hide a wake-up, so spinning would only waste the core.
  kUrgent,     // A wake-up would show.
};

// A state machine that a progress loop, or the simulation, runs. No method may block.
class Task {
 public:
  virtual ~Task() = default;

  // Does what can be done now. Returns whether anything happened.
  virtual bool Poll() = 0;
  virtual void Tick() = 0;
  virtual Pace pace() const { return Pace::kIndifferent; }
  // Some task on its loop was cut short in mid-step, so none can be trusted to go on.
  virtual void OnOutOfMemory() {}
  // Asks for wake-ups. The loop polls once more before it sleeps.
  virtual void PrepareSleep(SleepPlan& /*plan*/) {}
};

}  // namespace weft::transport

#endif  // WEFT_TRANSPORT_LOOP_TASK_H_
