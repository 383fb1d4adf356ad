#include "api/nccl/collnet/choice.h"

#include <algorithm>
#include <optional>
#include <string>
#include <utility>

#include "absl/strings/str_format.h"
#include "base/log.h"
#include "base/text.h"
#include "collnet/plan/forecast.h"

namespace weft::nccl {
namespace {

constexpr uint64_t kTypicalBytes = 64 << 20;
// On a tie CollNet stays: its sums are the exact ones, and reducers may yet come.
constexpr double kLeastGain = 0.97;

bool IsSlower(const CollGroup::Prospect& prospect, Runtime& runtime) {
  // The region has 8 steps each way, and a call fills about half of one.
  const uint64_t call_bytes = std::clamp<uint64_t>(prospect.region_bytes / 32, 32 << 10, 2 << 20);
  collnet::Cluster cluster = prospect.cluster;
  // The lossless codec helps the ring about as much, whatever the data. int8 helps only CollNet.
  if (cluster.compression == collnet::Compression::kInt8)
    cluster.data = collnet::DataKind::kFloat32;
  const collnet::Forecast forecast = collnet::Predict(cluster, kTypicalBytes, call_bytes);
  const bool slower = forecast.gain() < kLeastGain;
  const std::string reason = absl::StrFormat(
      "WEFT_COLLNET=auto chooses %s: with %d nodes at %s and %d reducers, CollNet would run at "
      "%.2fx of the ring. The limit is %s",
      slower ? "NCCL's ring" : "CollNet", cluster.nodes, base::SpeedText(cluster.node_mbps),
      cluster.reducers, forecast.gain(), Advice(forecast.limit));
  base::LogInfo(reason);
  if (slower) runtime.NoteNoCollNet(reason);
  return slower;
}

}  // namespace

void Choice::Add(const std::shared_ptr<CollGroup>& group) {
  const std::scoped_lock lock(mutex_);
  unweighed_.push_back(group);
}

bool Choice::KeepsCollNet() {
  const std::scoped_lock lock(mutex_);
  if (unweighed_.empty()) return keeps_;
  std::vector<std::shared_ptr<CollGroup>> groups;
  keeps_ = true;
  for (const std::weak_ptr<CollGroup>& weak : std::exchange(unweighed_, {})) {
    const std::shared_ptr<CollGroup> group = weak.lock();
    const auto prospect = group != nullptr ? group->prospect() : std::nullopt;
    if (!prospect.has_value()) continue;
    groups.push_back(group);
    if (IsSlower(*prospect, group->runtime())) keeps_ = false;
  }
  for (const std::shared_ptr<CollGroup>& group : groups) {
    if (!keeps_) group->DismissReducers();
  }
  return keeps_;
}

}  // namespace weft::nccl
