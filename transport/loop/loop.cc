#include "transport/loop/loop.h"

#include <poll.h>
#include <sched.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <new>

#include "base/process.h"
#include "base/status.h"

namespace weft::transport {
namespace {

// Waking from a sleep costs tens of microseconds, so spinning pays for waits of about that order.
constexpr Nanos kLongSpin = 300 * kMicrosecond;
constexpr Nanos kShortSpin = 30 * kMicrosecond;
constexpr Nanos kSlowYield = 4 * kMicrosecond;
constexpr Nanos kSocketInterval = 500 * kMicrosecond;
constexpr Nanos kVisitInterval = 100 * kMicrosecond;
constexpr Nanos kNap = 150 * kMicrosecond;
constexpr Nanos kRest = 5 * kMillisecond;
constexpr int kMostIdleWakes = 20000;
constexpr uint32_t kPassesPerClockRead = 16;
// Passes that take longer than this together have been copying part of a message.
constexpr Nanos kEmptyPasses = 40 * kMicrosecond;

// Where threads outnumber cores, spinning takes another's time, so it needs a better reason. If no
// descriptor can end a sleep, its length says nothing of when work comes.
Nanos SpinAfter(Nanos slept, bool unannounced, bool crowded) {
  if (unannounced) return kLongSpin;
  if (crowded) return slept < Loop::kCrowdedSpin ? Loop::kCrowdedSpin : 0;
  return slept < kLongSpin ? kLongSpin : kShortSpin;
}

void Ring(const base::Fd& bell) { eventfd_write(bell.get(), 1); }

void Silence(const base::Fd& bell) {
  eventfd_t count = 0;
  eventfd_read(bell.get(), &count);
}

bool AwaitBell(const base::Fd& bell, int milliseconds) {
  pollfd entry{.fd = bell.get(), .events = POLLIN};
  if (poll(&entry, 1, milliseconds) <= 0) return false;
  Silence(bell);
  return true;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Loop>> Loop::Start(std::span<const int> cpus,
                                                  const std::function<void()>& prepare) {
  std::unique_ptr<Loop> loop(new Loop);
  loop->epoll_ = base::Fd(epoll_create1(EPOLL_CLOEXEC));
  loop->caller_bell_ = base::Fd(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  loop->thread_bell_ = base::Fd(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  if (!loop->epoll_.valid() || !loop->caller_bell_.valid() || !loop->thread_bell_.valid()) {
    return base::ErrnoError("creating a progress loop");
  }
  const auto run = [self = loop.get(), prepare] {
    if (prepare) prepare();
    self->ThreadMain();
  };
  WEFT_ASSIGN_OR_RETURN(loop->thread_, base::StartThread("weft-progress", run, cpus));
  return loop;
}

Loop::~Loop() {
  if (!thread_.joinable()) return;
  {
    const std::scoped_lock lock(*this);
    stopping_ = true;
    Ring(thread_bell_);
  }
  thread_.join();
}

void Loop::lock() {
  if (mutex_.try_lock()) return;
  // A spinning driver would otherwise never let go.
  contenders_.fetch_add(1, std::memory_order_relaxed);
  mutex_.lock();
  contenders_.fetch_sub(1, std::memory_order_relaxed);
}

void Loop::Add(Task* task) { tasks_.push_back(task); }

void Loop::Remove(Task* task) { std::ranges::replace(tasks_, task, static_cast<Task*>(nullptr)); }

absl::Status Loop::Watch(int fd, Watcher* watcher, bool output) {
  if (fd >= std::ssize(watchers_)) watchers_.resize(fd + 1);
  epoll_event event{.events = output ? EPOLLIN | EPOLLOUT : EPOLLIN, .data = {.fd = fd}};
  if (epoll_ctl(epoll_.get(), watchers_[fd] == nullptr ? EPOLL_CTL_ADD : EPOLL_CTL_MOD, fd,
                &event) != 0) {
    return base::ErrnoError("watching a socket");
  }
  watchers_[fd] = watcher;
  return absl::OkStatus();
}

void Loop::Unwatch(int fd) {
  if (fd < 0 || fd >= std::ssize(watchers_) || watchers_[fd] == nullptr) return;
  epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, fd, nullptr);
  watchers_[fd] = nullptr;
}

bool Loop::Drive(absl::FunctionRef<bool()> done, Nanos deadline) {
  if (done()) return true;
  while (visits_.load(std::memory_order_relaxed) % 2 == 1) {
    if (caller_asleep_) Ring(caller_bell_);  // This caller may have brought work.
    ++waiters_;
    changed_.wait_for(*this, std::chrono::nanoseconds(kTick));
    --waiters_;
    if (done() || base::Now() >= deadline) return done();
  }
  // Only the lock's holder writes it, so this needs no atomic increment.
  const uint64_t visit = visits_.load(std::memory_order_relaxed);
  visits_.store(visit + 1, std::memory_order_relaxed);
  kicked_ = false;
  // Asleep on the tasks' descriptors, the thread would be woken by every message.
  if (thread_state_ == ThreadState::kAsleep) {
    Ring(thread_bell_);
    thread_state_ = ThreadState::kRunning;
  }
  Run(done, deadline, caller_bell_);
  visits_.store(visit + 2, std::memory_order_relaxed);
  if (waiters_ > 0) changed_.notify_all();
  if (thread_state_ == ThreadState::kParked || kicked_) {
    Ring(thread_bell_);
    thread_state_ = ThreadState::kRunning;
  }
  return done();
}

void Loop::DriveOnce(Nanos now) {
  next_visit_ = now + kVisitInterval;
  PollSlowly(now);
  Drive([this, before = passes_] { return passes_ != before; });
}

void Loop::Kick() {
  kicked_ = true;
  if (waiters_ > 0) changed_.notify_all();
  if (visits_.load(std::memory_order_relaxed) % 2 == 1) {
    if (std::exchange(caller_asleep_, false)) Ring(caller_bell_);
  } else if (std::exchange(thread_state_, ThreadState::kRunning) != ThreadState::kRunning) {
    Ring(thread_bell_);
  }
}

void Loop::ThreadMain() {
  const std::scoped_lock lock(*this);
  while (!stopping_) {
    const uint64_t visits = visits_.load(std::memory_order_relaxed);
    if (visits % 2 == 0) {
      Run([&] { return stopping_ || visits_.load(std::memory_order_relaxed) != visits; }, kNever,
          thread_bell_);
    }
    StandBy();
  }
}

// Returns once callers have stayed away for a while, or on a kick.
void Loop::StandBy() {
  while (!stopping_) {
    uint64_t seen = visits_.load(std::memory_order_relaxed);
    if (kicked_ && seen % 2 == 0) return;
    thread_state_ = ThreadState::kStandingBy;
    unlock();
    for (int milliseconds = 1; !AwaitBell(thread_bell_, milliseconds);) {
      const uint64_t visits = visits_.load(std::memory_order_relaxed);
      if (visits == seen) break;
      // Each look takes a core from a caller, and one that is this busy feels it.
      milliseconds = (visits - seen) / milliseconds >= 10 ? 4 : 1;
      seen = visits;
    }
    lock();
    thread_state_ = ThreadState::kRunning;
    if (visits_.load(std::memory_order_relaxed) != seen) continue;
    if (seen % 2 == 0) return;
    // One long call: stop checking on it. The caller rings when it leaves.
    thread_state_ = ThreadState::kParked;
    unlock();
    AwaitBell(thread_bell_, -1);
    lock();
    thread_state_ = ThreadState::kRunning;
  }
}

// The exception must neither end the process nor leave a caller's request behind in a task.
void Loop::Run(absl::FunctionRef<bool()> done, Nanos deadline, const base::Fd& bell) {
  for (bool starved = false;; starved = true) {
    try {
      // NOLINTNEXTLINE(modernize-loop-convert): a task may add another.
      for (size_t i = 0; starved && i < tasks_.size(); ++i) {
        if (tasks_[i] != nullptr) tasks_[i]->OnOutOfMemory();
      }
      return RunUnguarded(done, deadline, bell);
    } catch (const std::bad_alloc&) {
      if (spare_memory_ == nullptr) Rest();
      spare_memory_.reset();
    }
  }
}

void Loop::Rest() {
  unlock();
  std::this_thread::sleep_for(std::chrono::nanoseconds(kRest));
  lock();
}

void Loop::RunUnguarded(absl::FunctionRef<bool()> done, Nanos deadline, const base::Fd& bell) {
  Nanos idle_since = 0;
  Nanos last_read = 0;
  Nanos last_work = 0;
  bool was_active = true;
  bool may_nap = true;
  int idle_wakes = 0;
  while (!done()) {
    bool active = PollTasks();
    if (contenders_.load(std::memory_order_relaxed) > 0) {
      unlock();
      while (contenders_.load(std::memory_order_relaxed) > 0) sched_yield();
      lock();
      active = true;
    }
    was_active |= active;
    may_nap |= active;
    if (active) idle_wakes = 0;
    if (active && waiters_ > 0) changed_.notify_all();
    const Pace pace = active ? Pace::kUrgent : WantedPace();
    const bool streaming = pace == Pace::kBatching || pace == Pace::kStreaming;
    if (++passes_ % kPassesPerClockRead != 0 && (active || !(crowded_ || streaming))) continue;

    const Nanos now = base::Now();
    if (now >= deadline) return;
    if (!was_active && !streaming && now - last_read < kEmptyPasses)
      slack_.AddIdle(now - last_read);
    last_read = now;
    if (was_active) last_work = now;
    if (PollSlowly(now) || (std::exchange(was_active, false) && !streaming)) {
      idle_since = now;
    } else if (pace == Pace::kBatching && std::exchange(may_nap, false)) {
      Nap(bell);
    } else if (streaming || now - idle_since >= spin_) {
      if (done()) return;
      const bool briefly = Sleep(std::min(deadline, next_tick_), now - last_work, bell);
      const Nanos woke = last_read = base::Now();
      // A descriptor can stay ready with nothing to be done, as a listener does at `ulimit -n`.
      idle_wakes = woke - now < kShortSpin ? idle_wakes + 1 : 0;
      if (idle_wakes > kMostIdleWakes) Rest();
      spin_ = SpinAfter(woke - now, briefly, crowded_);
      PollSlowly(woke);
      if (waiters_ > 0) changed_.notify_all();
    } else if (crowded_ || now - idle_since >= kSpinBeforeYield) {
      Yield(now);
    }
  }
}

bool Loop::PollTasks() {
  bool active = false;
  // NOLINTNEXTLINE(modernize-loop-convert): a task may add another.
  for (size_t i = 0; i < tasks_.size(); ++i) {
    if (tasks_[i] != nullptr) active |= tasks_[i]->Poll();
  }
  return active;
}

Pace Loop::WantedPace() const {
  Pace pace = Pace::kIndifferent;
  for (const Task* task : tasks_) {
    if (task != nullptr) pace = std::max(pace, task->pace());
  }
  return pace;
}

// A sleep that packets do not end.
void Loop::Nap(const base::Fd& bell) {
  pollfd entry{.fd = bell.get(), .events = POLLIN};
  const timespec timeout{.tv_sec = 0, .tv_nsec = kNap};
  unlock();
  const bool whole = ppoll(&entry, 1, &timeout, nullptr) == 0;
  lock();
  if (whole) slack_.AddIdle(kNap);
}

// Sockets and ticks: what is not worth a system call on every pass.
bool Loop::PollSlowly(Nanos now) {
  int ready = 0;
  if (now >= next_sockets_) {
    next_sockets_ = now + kSocketInterval;
    std::array<epoll_event, 256> events;
    ready = epoll_wait(epoll_.get(), events.data(), events.size(), 0);
    for (int i = 0; i < ready; ++i) {
      const int fd = events[i].data.fd;
      if (watchers_[fd] != nullptr) watchers_[fd]->OnReady(fd);
    }
  }
  if (now >= next_tick_) {
    next_tick_ = now - next_tick_ < kTick / 2 ? next_tick_ + kTick : now + kTick;
    if (spare_memory_ == nullptr) spare_memory_.reset(new (std::nothrow) std::byte[64 << 10]);
    std::erase(tasks_, nullptr);
    // NOLINTNEXTLINE(modernize-loop-convert): a task may add another.
    for (size_t i = 0; i < tasks_.size(); ++i) {
      if (tasks_[i] != nullptr) tasks_[i]->Tick();
    }
    if (waiters_ > 0) changed_.notify_all();
  }
  return ready > 0;
}

void Loop::StepAside() {
  const Nanos start = base::Now();
  sched_yield();
  crowded_ = base::Now() - start > kSlowYield;
}

void Loop::Yield(Nanos now) {
  unlock();
  sched_yield();
  const bool crowded = base::Now() - now > kSlowYield;
  lock();
  crowded_ = crowded;
}

// Returns whether some work had no descriptor to announce it.
bool Loop::Sleep(Nanos until, Nanos idle, const base::Fd& bell) {
  SleepPlan plan;
  for (Task* task : tasks_) {
    if (task != nullptr) task->PrepareSleep(plan);
  }
  if (plan.cancel || PollTasks()) return plan.briefly;

  // The tasks' descriptors are not kept in `epoll_`: every packet would pay for the extra level.
  std::vector<pollfd> fds = {{bell.get(), POLLIN, 0}, {epoll_.get(), POLLIN, 0}};
  for (const int fd : plan.fds) fds.push_back({fd, POLLIN, 0});
  const Nanos start = base::Now();
  const Nanos span = std::clamp<Nanos>(until - start, 0, plan.briefly ? BriefSleep(idle) : kTick);
  const timespec timeout{.tv_sec = 0, .tv_nsec = span};
  const bool caller = &bell == &caller_bell_;
  if (caller) {
    caller_asleep_ = true;
  } else {
    thread_state_ = ThreadState::kAsleep;
  }
  unlock();
  ppoll(fds.data(), fds.size(), &timeout, nullptr);
  const Nanos slept = base::Now() - start;
  if (fds[0].revents != 0) Silence(bell);
  lock();
  slack_.AddIdle(slept);
  if (caller) {
    caller_asleep_ = false;
  } else {
    thread_state_ = ThreadState::kRunning;
  }
  if (fds[1].revents != 0) next_sockets_ = 0;
  return plan.briefly;
}

}  // namespace weft::transport
