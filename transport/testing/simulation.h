#ifndef WEFT_TRANSPORT_TESTING_SIMULATION_H_
#define WEFT_TRANSPORT_TESTING_SIMULATION_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <random>
#include <set>
#include <span>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "base/clock.h"
#include "transport/loop/task.h"
#include "transport/network.h"

namespace weft::transport {

class Simulation;

// One simulated process: a network, and the tasks that a progress loop would run.
class SimulatedNode final : public Network {
 public:
  SimulatedNode(Simulation& simulation, int id) : simulation_(simulation), id_(id), host_(id) {}

  Nanos Now() const override;
  Slack& slack() override { return slack_; }
  absl::StatusOr<std::unique_ptr<Port>> OpenPort(const PortOptions& options) override;

  void Add(Task* task);
  void Remove(Task* task) { std::erase(tasks_, task); }
  // Call after changing a task from outside.
  void Kick();

  // A frozen node does nothing, and what is sent to it waits. A killed one's peers see it die.
  void Freeze() { frozen_ = true; }
  void Thaw();
  void Kill();
  // From now on its link sends at this fraction of the speed that it reports.
  void SetPace(double pace) { pace_ = pace; }
  // Work takes no time here, so a node is idle unless it is told to seem busy.
  void SetBusy(bool busy) { busy_ = busy; }

  // Nodes on one host reach each other without their links.
  void MoveTo(const SimulatedNode& neighbour) { host_ = neighbour.host_; }
  int host() const { return host_; }

  // For ports. Runs `event` on this node, then polls it.
  void Deliver(Nanos delay, std::function<void()> event);
  // Queues that much on its link, and returns how long it will be until the last of it has left.
  Nanos Occupy(size_t bytes);
  Simulation& simulation() const { return simulation_; }
  int id() const { return id_; }
  bool frozen() const { return frozen_; }
  bool dead() const { return dead_; }
  void Tick();

 private:
  Simulation& simulation_;
  const int id_;
  int host_;
  std::vector<Task*> tasks_;
  std::vector<std::function<void()>> deferred_;
  Nanos link_free_at_ = 0;
  double pace_ = 1;
  Slack slack_;
  bool busy_ = false;
  bool poll_due_ = false;
  bool frozen_ = false;
  bool dead_ = false;
};

// A cluster on one thread, in virtual time. All that happens follows from the seed. Real channels
// and sessions run on its lanes, which have a bandwidth, and delay, reorder, refuse and lose what
// is posted, read a write's source late, and report completions late.
class Simulation {
 public:
  struct Faults {
    Nanos max_delay = 200 * kMicrosecond;  // Well under a tick.
    double refusal = 0.1;
    double loss = 0;
    int lanes = 1;         // Between any two nodes.
    uint32_t mbps = 1000;  // What each node can send, on all its lanes together.
  };

  Simulation(uint64_t seed, Faults faults);

  // It lives as long as the simulation.
  SimulatedNode& AddNode();
  // Nothing passes between the two from now on, and neither is told.
  void Cut(const SimulatedNode& a, const SimulatedNode& b) {
    cuts_.insert(std::minmax(a.id(), b.id()));
  }
  // While a node's lane is stalled, what is sent on it waits. It is all delivered afterwards,
  // however late, unless the receiver has closed its endpoint.
  void Stall(const SimulatedNode& node, int lane, Nanos span) {
    stalls_[{node.id(), lane}] = now_ + span;
  }
  Nanos StalledFor(const SimulatedNode& node, int lane) const {
    const auto found = stalls_.find({node.id(), lane});
    return found == stalls_.end() ? 0 : std::max<Nanos>(0, found->second - now_);
  }

  // `tap` sees each write as it leaves, and may change it. `attached` bytes at its end were read
  // from outside the ring. It returns whether the write is lost.
  using Tap = std::function<bool(const SimulatedNode& from, const SimulatedNode& to,
                                 std::span<std::byte> bytes, size_t attached)>;
  void SetTap(Tap tap) { tap_ = std::move(tap); }
  const Tap& tap() const { return tap_; }

  // Returns `done()`, which is false if that much virtual time passed first.
  bool RunUntil(absl::FunctionRef<bool()> done, Nanos limit = 60 * kSecond);

  Nanos now() const { return now_; }
  // From 0 up to, and not including, `bound`.
  uint64_t Random(uint64_t bound) { return random_() % bound; }
  bool Chance(double probability) {
    return static_cast<double>(Random(1 << 20)) < probability * (1 << 20);
  }
  // A digest of when each event ran: equal in two runs only if they went the same way.
  uint64_t trace() const { return trace_; }

  // For nodes and ports.
  const Faults& faults() const { return faults_; }
  Nanos Delay();
  void Schedule(Nanos delay, std::function<void()> event);
  bool IsCut(const SimulatedNode& a, const SimulatedNode& b) const {
    return cuts_.contains(std::minmax(a.id(), b.id()));
  }
  // By handle. Null once closed.
  std::vector<Port*>& ports() { return ports_; }

 private:
  std::mt19937_64 random_;
  const Faults faults_;
  Nanos now_ = kSecond;
  uint64_t trace_ = 0;
  std::multimap<Nanos, std::function<void()>> events_;
  std::vector<std::unique_ptr<SimulatedNode>> nodes_;
  std::set<std::pair<int, int>> cuts_;
  std::map<std::pair<int, int>, Nanos> stalls_;
  std::vector<Port*> ports_;
  Tap tap_;
};

}  // namespace weft::transport

#endif  // WEFT_TRANSPORT_TESTING_SIMULATION_H_
