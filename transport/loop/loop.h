#ifndef WEFT_TRANSPORT_LOOP_LOOP_H_
#define WEFT_TRANSPORT_LOOP_LOOP_H_

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <mutex>
#include <span>
#include <thread>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "base/clock.h"
#include "base/fd.h"
#include "transport/loop/slack.h"
#include "transport/loop/task.h"

namespace weft::transport {

// A progress loop. Its lock guards every task on it and all that they own; unless noted, methods
// need it held (`std::scoped_lock lock(loop)`).
//
// One thread at a time drives the loop: it polls the tasks, spins briefly after activity unless
// they are streaming, then sleeps. A caller that blocks drives it itself, which saves two thread
// hand-offs. The loop's own thread stands by meanwhile, and takes over a few milliseconds after the
// last caller has left.
class Loop {
 public:
  class Watcher {
   public:
    virtual ~Watcher() = default;
    // May unwatch and destroy anything, itself included.
    virtual void OnReady(int fd) = 0;
  };

  static constexpr Nanos kNever = std::numeric_limits<Nanos>::max();
  static constexpr Nanos kSpinBeforeYield = 20 * kMicrosecond;
  static constexpr Nanos kCrowdedSpin = 100 * kMicrosecond;

  // How long to sleep, after `idle` with nothing to do, if no descriptor will announce some work.
  // A wait then grows by a few percent, and an idle loop wakes only once a millisecond.
  static constexpr Nanos BriefSleep(Nanos idle) {
    return std::clamp(idle / 32, 20 * kMicrosecond, kMillisecond);
  }

  // Creating and destroying are done without the lock.
  // The thread keeps to `cpus`, as far as the process has any of them. It first runs
  // `prepare`, unless that is empty.
  static absl::StatusOr<std::unique_ptr<Loop>> Start(
      std::span<const int> cpus = {}, const std::function<void()>& prepare = nullptr);
  ~Loop();

  void lock();                                   // NOLINT(readability-identifier-naming)
  bool try_lock() { return mutex_.try_lock(); }  // NOLINT(readability-identifier-naming)
  void unlock() { mutex_.unlock(); }             // NOLINT(readability-identifier-naming)

  // Tasks run in the order added. Both may be called from a task.
  void Add(Task* task);
  void Remove(Task* task);

  // Level-triggered, for input and optionally output. Watching again changes the events.
  absl::Status Watch(int fd, Watcher* watcher, bool output = false);
  void Unwatch(int fd);

  // Runs the loop until `done()` or the deadline, and returns `done()`. Lets go of the lock at
  // times. Not from a task.
  bool Drive(absl::FunctionRef<bool()> done, Nanos deadline = kNever);
  // Call after changing a task from outside the loop, unless Drive follows.
  void Kick();

  // Whether a caller may keep the lock and spin on its own work, for up to kSpinBeforeYield.
  // Where threads outnumber cores it may for kCrowdedSpin, but must step aside between its tries.
  bool crowded() const { return crowded_; }
  void StepAside();
  bool MaySpin() const { return visits_.load(std::memory_order_relaxed) % 2 == 0; }
  // For one that did, in place of Drive: the other tasks get a pass now and then, and the loop's
  // own thread keeps standing by.
  void Visit(Nanos now) {
    if (now >= next_visit_) DriveOnce(now);
  }

  Slack& slack() { return slack_; }

 private:
  Loop() = default;

  void DriveOnce(Nanos now);
  void ThreadMain();
  void StandBy();
  void Run(absl::FunctionRef<bool()> done, Nanos deadline, const base::Fd& bell);
  void RunUnguarded(absl::FunctionRef<bool()> done, Nanos deadline, const base::Fd& bell);
  void Rest();
  bool PollTasks();
  Pace WantedPace() const;
  void Nap(const base::Fd& bell);
  bool PollSlowly(Nanos now);
  void Yield(Nanos now);
  bool Sleep(Nanos until, Nanos idle, const base::Fd& bell);

  std::mutex mutex_;
  std::atomic<int> contenders_{0};
  std::vector<Task*> tasks_;        // Null where one was removed.
  std::vector<Watcher*> watchers_;  // By descriptor.
  base::Fd epoll_;
  Nanos next_sockets_ = 0;
  Nanos next_tick_ = 0;
  Nanos next_visit_ = 0;
  uint32_t passes_ = 0;
  Slack slack_;
  Nanos spin_ = 0;
  bool crowded_ = false;  // The last yield ran another thread.
  // Given back when memory runs out, so that tasks can still say why they fail.
  std::unique_ptr<std::byte[]> spare_memory_;

  // Callers. While one drives, the others wait for `changed_`.
  std::atomic<uint64_t> visits_{0};  // Odd while a caller drives.
  int waiters_ = 0;
  std::condition_variable_any changed_;
  base::Fd caller_bell_;
  bool caller_asleep_ = false;

  // The loop's own thread.
  enum class ThreadState : uint8_t { kRunning, kAsleep, kStandingBy, kParked };
  ThreadState thread_state_ = ThreadState::kRunning;
  base::Fd thread_bell_;
  bool kicked_ = false;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace weft::transport

#endif  // WEFT_TRANSPORT_LOOP_LOOP_H_
