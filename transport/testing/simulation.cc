#include "transport/testing/simulation.h"

#include <algorithm>

#include "transport/testing/simulated_port.h"

namespace weft::transport {

Nanos SimulatedNode::Now() const { return simulation_.now(); }

absl::StatusOr<std::unique_ptr<Port>> SimulatedNode::OpenPort(const PortOptions& options) {
  return OpenSimulatedPort(*this, options);
}

Nanos SimulatedNode::Occupy(size_t bytes) {
  if (!busy_) slack_.AddIdle(kMillisecond);
  link_free_at_ = std::max(link_free_at_, Now()) +
                  static_cast<Nanos>(static_cast<double>(bytes * 8 * kMicrosecond) /
                                     (pace_ * simulation_.faults().mbps));
  return link_free_at_ - Now();
}

void SimulatedNode::Add(Task* task) {
  tasks_.push_back(task);
  Kick();
}

void SimulatedNode::Kick() {
  if (std::exchange(poll_due_, true)) return;
  simulation_.Schedule(simulation_.Delay() / 8, [this] {
    poll_due_ = false;
    if (frozen_ || dead_) return;
    bool active = false;
    // NOLINTNEXTLINE(modernize-loop-convert): a task may add or remove another.
    for (size_t i = 0; i < tasks_.size(); ++i) active |= tasks_[i]->Poll();
    // Like a real loop, it sleeps once a pass finds nothing: a missed wake-up shows as a stall.
    if (active) Kick();
  });
}

void SimulatedNode::Deliver(Nanos delay, std::function<void()> event) {
  simulation_.Schedule(delay, [this, event = std::move(event)] {
    if (dead_) return;
    if (frozen_) return deferred_.push_back(event);
    event();
    Kick();
  });
}

void SimulatedNode::Thaw() {
  frozen_ = false;
  for (const auto& event : std::exchange(deferred_, {})) event();
  Kick();
}

void SimulatedNode::Kill() { dead_ = true; }

void SimulatedNode::Tick() {
  simulation_.Schedule(kTick, [this] { Tick(); });
  if (frozen_ || dead_) return;
  // NOLINTNEXTLINE(modernize-loop-convert): a task may add or remove another.
  for (size_t i = 0; i < tasks_.size(); ++i) tasks_[i]->Tick();
  Kick();
}

Simulation::Simulation(uint64_t seed, Faults faults) : random_(seed), faults_(faults) {}

SimulatedNode& Simulation::AddNode() {
  SimulatedNode* node =
      nodes_.emplace_back(std::make_unique<SimulatedNode>(*this, nodes_.size())).get();
  Schedule(static_cast<Nanos>(Random(kTick)), [node] { node->Tick(); });
  return *node;
}

// Mostly short, now and then long.
Nanos Simulation::Delay() {
  const Nanos most = Random(8) == 0 ? faults_.max_delay : faults_.max_delay / 16;
  return 8 + static_cast<Nanos>(Random(most + 1));
}

void Simulation::Schedule(Nanos delay, std::function<void()> event) {
  events_.emplace(now_ + delay, std::move(event));
}

bool Simulation::RunUntil(absl::FunctionRef<bool()> done, Nanos limit) {
  const Nanos deadline = now_ + limit;
  while (!done()) {
    if (events_.empty() || events_.begin()->first > deadline) {
      now_ = deadline;
      return false;
    }
    const auto event = events_.extract(events_.begin());
    now_ = event.key();
    trace_ = trace_ * 1099511628211 + now_;
    event.mapped()();
  }
  return true;
}

}  // namespace weft::transport
