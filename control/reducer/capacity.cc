#include "control/reducer/capacity.h"

#include <algorithm>
#include <array>
#include <vector>

#include "base/clock.h"
#include "base/log.h"
#include "base/process.h"
#include "collnet/kernels/reduce.h"
#include "collnet/plan/forecast.h"
#include "transport/port/rail_plan.h"

namespace weft::control {
namespace {

// Input that one core sums, with a copy of the result for each rank, as a lease needs off tcp.
double SumMbps() {
  constexpr size_t kRanks = 4;
  constexpr size_t kBytes = 1 << 20;
  std::vector<std::byte> memory(2 * kRanks * kBytes);
  std::array<const std::byte*, kRanks> inputs;
  std::array<std::byte*, kRanks> outputs;
  for (size_t i = 0; i < kRanks; ++i) {
    inputs[i] = &memory[i * kBytes];
    outputs[i] = &memory[(kRanks + i) * kBytes];
  }
  Nanos best = kSecond;
  for (int trial = 0; trial < 10; ++trial) {
    const Nanos start = base::Now();
    collnet::Reduce(DataType::kBfloat16, ReduceOp::kSum, inputs, outputs, kBytes / 2);
    best = std::clamp<Nanos>(base::Now() - start, 1, best);
  }
  return 8.0 * kRanks * kBytes * kMicrosecond / static_cast<double>(best);
}

}  // namespace

Capacity MeasureCapacity(const transport::Host& host, uint32_t core_mbps, uint64_t memory_bytes) {
  const transport::Discovery& discovery = host.discovery();
  double per_core = core_mbps > 0 ? core_mbps : SumMbps();
  if (core_mbps == 0 && discovery.OnTcp()) {
    per_core = std::min<double>(per_core, collnet::kTcpMbpsPerCore);
  }
  const double cores = std::min<double>(host.threads(), base::UsableCpus());
  const uint32_t link_mbps = transport::TotalMbps(transport::OfferLanes(discovery, {}, 1));
  if (discovery.devices[0].mbps == 0) {
    base::LogWarning(discovery.devices[0].name +
                     " does not report its speed, so 10 Gbit/s is assumed; pass --link-speed");
  }
  return {link_mbps, static_cast<uint32_t>(std::clamp<double>(cores * per_core, 1, UINT32_MAX)),
          memory_bytes};
}

}  // namespace weft::control
