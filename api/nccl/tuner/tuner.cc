#include "api/nccl/tuner/tuner.h"

#include <algorithm>

#include "collnet/group_options.h"

namespace weft::nccl {
namespace {

// Up to 2.30 NCCL skips a negative cost. From 2.31 it takes the smallest of the entries that it can
// run, whatever the sign. A cost that no model reaches loses under both rules.
constexpr float kStruckOut = 1e30F;

// Between nodes, NVLS runs on CollNet too.
bool UsesCollNet(Algorithm algorithm) {
  return algorithm == Algorithm::kCollNetChain || algorithm == Algorithm::kCollNetDirect ||
         algorithm == Algorithm::kNvls;
}

}  // namespace

bool Tuner::WantsCollNet(Function function, size_t bytes) const {
  // The others gain nothing from reducers, and NCCL's windows keep one link busy at a time.
  if (function != Function::kAllreduce) return false;
  if (mode_ != collnet::CollNetUse::kAuto) return mode_ == collnet::CollNetUse::kAlways;
  return (int8_ || collnet::GainsFromReducers(static_cast<int>(nodes_))) &&
         bytes >= kLeastBytesPerLocalRank * (ranks_ / nodes_);
}

// NCCL's chunks suit a switch, which answers in microseconds. A CPU needs more in flight.
size_t Tuner::ChunkBytes(Algorithm algorithm, size_t bytes, size_t channels, size_t proposed) {
  constexpr size_t kLargest = 512 << 10;  // A step of NCCL's default buffer.
  constexpr size_t kLeastSteps = 16;      // So that filling and draining are a small part.
  constexpr size_t kPage = 4096;
  if (algorithm != Algorithm::kCollNetChain || channels == 0) return proposed;
  const auto divide_up = [](size_t total, size_t parts) { return (total + parts - 1) / parts; };
  // Equal steps, since NCCL pads the last one to a whole chunk.
  const size_t steps = std::max(kLeastSteps, divide_up(bytes, channels * kLargest));
  return std::max(proposed, divide_up(bytes, channels * steps * kPage) * kPage);
}

void Tuner::Adjust(Function function, size_t bytes, std::span<float> costs,
                   size_t protocols) const {
  if (nodes_ < 2) return;
  const bool collnet = WantsCollNet(function, bytes);
  const auto offered = [&](size_t entry) { return costs[entry] >= 0; };
  const auto wanted = [&](size_t entry) {
    return UsesCollNet(static_cast<Algorithm>(entry / protocols)) == collnet;
  };
  bool possible = false;
  for (size_t i = 0; i < costs.size(); ++i) possible |= offered(i) && wanted(i);
  for (size_t i = 0; possible && i < costs.size(); ++i) {
    if (offered(i) && !wanted(i)) costs[i] = kStruckOut;
  }
}

}  // namespace weft::nccl
