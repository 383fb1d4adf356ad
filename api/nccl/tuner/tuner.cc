#include "api/nccl/tuner/tuner.h"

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
  return collnet::GainsFromReducers(static_cast<int>(nodes_)) &&
         bytes >= kLeastBytesPerLocalRank * (ranks_ / nodes_);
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
