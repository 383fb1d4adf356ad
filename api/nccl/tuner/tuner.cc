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
  return (facts_.int8 || collnet::GainsFromReducers(static_cast<int>(nodes_))) &&
         bytes >= kLeastBytesPerLocalRank * (ranks_ / nodes_);
}

bool Tuner::LacksDevices(Function function, size_t bytes, std::span<const float> costs,
                         size_t protocols) const {
  if (facts_.nccl_version < 23100 || nodes_ < 2 || ranks_ == nodes_ ||
      !WantsCollNet(function, bytes))
    return false;
  for (size_t entry = 0; entry < costs.size(); ++entry) {
    if (costs[entry] >= 0 && UsesCollNet(static_cast<Algorithm>(entry / protocols))) return false;
  }
  return true;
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

// Before 2.30.7, NCCL offers the chain even if it starts at a GPU that has no CollNet connection.
// The GPUs that have one are those which the other algorithms would start at. They are sure to be
// the same only if all are equally far from the NIC, as with tcp's one device.
bool Tuner::TrustsChain(bool others_offered) const {
  return ranks_ == nodes_ || facts_.nccl_version >= 23007 || (!others_offered && !facts_.rdma);
}

void Tuner::Adjust(Function function, size_t bytes, std::span<float> costs,
                   size_t protocols) const {
  if (nodes_ < 2) return;
  const auto algorithm = [&](size_t entry) { return static_cast<Algorithm>(entry / protocols); };
  const auto left = [&](size_t entry) { return costs[entry] >= 0 && costs[entry] < kStruckOut; };
  const auto any_left = [&](const auto& matches) {
    for (size_t entry = 0; entry < costs.size(); ++entry) {
      if (left(entry) && matches(entry)) return true;
    }
    return false;
  };
  const auto keep_only = [&](const auto& wanted) {
    if (!any_left(wanted)) return;
    for (size_t entry = 0; entry < costs.size(); ++entry) {
      if (left(entry) && !wanted(entry)) costs[entry] = kStruckOut;
    }
  };
  const auto no_chain = [&](size_t entry) { return algorithm(entry) != Algorithm::kCollNetChain; };
  if (!TrustsChain(
          any_left([&](size_t entry) { return UsesCollNet(algorithm(entry)) && no_chain(entry); })))
    keep_only(no_chain);
  const bool collnet = WantsCollNet(function, bytes);
  keep_only([&](size_t entry) { return UsesCollNet(algorithm(entry)) == collnet; });
  // NCCL prices LL128 as if the NIC wrote straight to the GPU, but the net stages those receives.
  if (facts_.rdma) keep_only([&](size_t entry) { return entry % protocols != kLl128Column; });
}

}  // namespace weft::nccl
