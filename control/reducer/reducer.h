#ifndef WEFT_CONTROL_REDUCER_REDUCER_H_
#define WEFT_CONTROL_REDUCER_REDUCER_H_

#include <cstdint>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "base/clock.h"
#include "base/ticker.h"
#include "control/reducer/capacity.h"
#include "control/reducer/lease_table.h"
#include "metrics/report.h"
#include "transport/host.h"

namespace weft::control {

struct ReducerOptions {
  std::string coordinator;  // HOST:PORT.
  std::string name;
  transport::HostOptions host;  // 0 threads means one for each usable CPU.
  uint32_t core_mbps = 0;       // What one core can sum; 0 means a guess.
  uint64_t memory_bytes = uint64_t{1} << 30;
};

// A reducer, running until it is destroyed. It keeps calling the coordinator for orders, but the
// groups that it serves do not depend on that. Thread-safe.
class Reducer {
 public:
  // Does not wait for the coordinator.
  static absl::StatusOr<std::unique_ptr<Reducer>> Start(ReducerOptions options);
  ~Reducer();

  // Whether the coordinator answered the last call.
  bool registered() const;
  const Capacity& capacity() const { return capacity_; }
  void Collect(metrics::Report& report) const;

  // Moves every group away. Returns how many were still here when time ran out.
  size_t Drain(Nanos timeout);

 private:
  class Registration;

  Reducer(const ReducerOptions& options, std::unique_ptr<transport::Host> host);

  const std::unique_ptr<transport::Host> host_;
  const Capacity capacity_;
  LeaseTable table_;
  base::Ticker balancer_;
  const std::unique_ptr<Registration> registration_;
};

}  // namespace weft::control

#endif  // WEFT_CONTROL_REDUCER_REDUCER_H_
