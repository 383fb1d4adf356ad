#ifndef WEFT_COLLNET_FIFO_PROXY_H_
#define WEFT_COLLNET_FIFO_PROXY_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>

#include "absl/status/statusor.h"
#include "base/fd.h"
#include "base/memory.h"
#include "collnet/fifo/end.h"
#include "collnet/fifo/layout.h"
#include "collnet/inlet.h"
#include "collnet/request.h"
#include "metrics/group_observer.h"
#include "transport/loop/task.h"

namespace weft::fifo {

struct ProxyOptions {
  int rank = 0;
  int ranks = 1;
  // The producer is a kernel, which cannot ring the bell.
  bool silent = false;
  // Where `bytes` of lent memory start, or null if they are not all there. May be empty.
  std::function<std::byte*(Loan loan, uint64_t bytes)> borrow;
  // While this says no, the first step of a collective is refused, and tried again. May be empty.
  std::function<bool()> may_begin;
  // Gets each step as a call, and the stalls. May be null. Must outlive the proxy.
  metrics::GroupObserver* observer = nullptr;
};

// Posts a FIFO's steps to a group, and publishes their results in order. It trusts nothing in the
// shared memory: a step that makes no sense fails the group. It makes no CUDA call.
//
// Belongs to the progress loop that `inlet` does, from Create to its destruction.
class Proxy final : public transport::Task {
 public:
  // `end` came from End::Create. `inlet` must outlive the proxy.
  static absl::StatusOr<std::unique_ptr<Proxy>> Create(End end, collnet::Inlet& inlet,
                                                       ProxyOptions options);
  // Releases the producer. Fails the group if a collective is under way.
  ~Proxy() override;

  // Whether every collective that the producer has been asked for is wholly with the group.
  bool CaughtUp() const;

  bool Poll() override;
  void Tick() override;
  void PrepareSleep(transport::SleepPlan& plan) override;

 private:
  struct Flight {
    Step step;
    uint32_t out_slices = 0;
    collnet::Request request;
  };

  Proxy(End end, collnet::Inlet& inlet, ProxyOptions options, base::Mapping plain, base::Fd nap);

  // Returns whether it posted the next step.
  absl::StatusOr<bool> Post();
  absl::Status Check(const Step& step, const Signature& signature) const;
  absl::StatusOr<collnet::Range> Locate(const Step& step, const Signature& signature) const;
  bool Publish();
  bool Stall(uint64_t& counter);
  void Stop();
  // Where an LL step's data and result are kept without their flags.
  std::byte* Plain(uint64_t step, bool result) const;

  End end_;
  collnet::Inlet& inlet_;
  const ProxyOptions options_;
  metrics::GroupObserver ignorer_;
  metrics::GroupObserver& observer_;
  const base::Mapping plain_;
  const base::Fd nap_;

  std::array<Flight, kSlots> flights_;
  uint64_t posted_ = 0;
  uint64_t done_ = 0;
  std::optional<Signature> open_;  // The collective that has had some of its steps.
  uint64_t fed_ = 0;               // Its bytes.
  uint64_t calls_fed_ = 0;
  bool stalled_ = false;
  metrics::Traffic stalls_;
  uint64_t ticks_ = 0;
  bool stopped_ = false;
};

}  // namespace weft::fifo

#endif  // WEFT_COLLNET_FIFO_PROXY_H_
