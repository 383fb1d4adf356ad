#include "collnet/session/strand_observers.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <mutex>
#include <optional>
#include <string>
#include <utility>

namespace weft::collnet {
namespace {

size_t FlowOf(metrics::LaneKind lane, bool with_reducers) {
  return static_cast<size_t>(lane) * 2 + (with_reducers ? 1 : 0);
}

}  // namespace

class StrandObservers::Part final : public metrics::GroupObserver {
 public:
  explicit Part(int ranks) : silence(ranks), waited(ranks) {}

  void Progress(uint64_t count) override { pieces = count; }
  void SetSilence(int peer, int64_t nanoseconds) override { silence[NameOf(peer)] = nanoseconds; }
  void WaitedFor(int peer, int64_t nanoseconds) override { waited[NameOf(peer)] += nanoseconds; }
  void SetTraffic(metrics::LaneKind lane, bool with_reducers,
                  const metrics::Traffic& totals) override {
    const std::scoped_lock lock(mutex);
    traffic[FlowOf(lane, with_reducers)] = totals;
  }
  void AddCodecBytes(const metrics::CodecBytes& bytes) override {
    const std::scoped_lock lock(mutex);
    codec_bytes += bytes;
  }
  void SetReducerTrouble(const metrics::ReducerTrouble& worst) override {
    const std::scoped_lock lock(mutex);
    trouble = worst;
    trouble.name = troubled_reducer = worst.name;
  }
  void FellBack(metrics::FallbackReason reason) override {
    const std::scoped_lock lock(mutex);
    fallbacks.push_back(reason);
  }
  void EnteredEpoch(uint32_t number, int count) override {
    const std::scoped_lock lock(mutex);
    new_epoch = number;
    reducers = count;
  }
  int NameOf(int peer) const { return names.empty() ? peer : names[peer]; }

  std::vector<int> names;
  std::atomic<uint64_t> pieces{0};
  std::atomic<int> reducers{0};
  std::vector<std::atomic<int64_t>> silence;
  std::vector<std::atomic<int64_t>> waited;  // Since the last Flush.

  std::mutex mutex;
  std::array<metrics::Traffic, 4> traffic;
  metrics::CodecBytes codec_bytes;
  std::vector<metrics::FallbackReason> fallbacks;
  std::optional<uint32_t> new_epoch;
  metrics::ReducerTrouble trouble;
  std::string troubled_reducer;  // Holds its name.
};

StrandObservers::StrandObservers(metrics::GroupObserver& group, int ranks, int strands)
    : group_(group), ranks_(ranks) {
  for (int strand = 0; strand <= strands; ++strand) parts_.push_back(std::make_unique<Part>(ranks));
}

StrandObservers::~StrandObservers() = default;

metrics::GroupObserver& StrandObservers::Of(int strand, std::vector<int> names) {
  parts_[strand]->names = std::move(names);
  return *parts_[strand];
}

metrics::GroupObserver& StrandObservers::OfCombiner() { return *parts_.back(); }

bool StrandObservers::UsesReducers(int strand) const { return parts_[strand]->reducers > 0; }

void StrandObservers::Beat(int64_t now) {
  group_.Beat(now);
  Flush();
}

// Strands wait for the same late rank at the same time, and lose the same reducer. So these take
// the most that one strand saw, and not the sum.
void StrandObservers::Flush() {
  for (int peer = 0; peer < ranks_; ++peer) {
    int64_t longest = 0;
    for (const auto& part : parts_) longest = std::max(longest, part->waited[peer].exchange(0));
    if (longest > 0) group_.WaitedFor(peer, longest);
  }
  for (const auto& part : parts_) {
    const std::scoped_lock lock(part->mutex);
    group_.AddCodecBytes(std::exchange(part->codec_bytes, {}));
    while (fallbacks_told_ < part->fallbacks.size())
      group_.FellBack(part->fallbacks[fallbacks_told_++]);
    if (part == parts_[0] && part->new_epoch.has_value())
      group_.EnteredEpoch(*std::exchange(part->new_epoch, std::nullopt), part->reducers);
  }
}

void StrandObservers::Progress(uint64_t pieces) {
  for (const auto& part : parts_) pieces += part->pieces;
  group_.Progress(pieces);
}

void StrandObservers::SetTraffic(metrics::LaneKind lane, bool with_reducers,
                                 const metrics::Traffic& totals) {
  metrics::Traffic sum = totals;
  for (const auto& part : parts_) {
    const std::scoped_lock lock(part->mutex);
    sum += part->traffic[FlowOf(lane, with_reducers)];
  }
  group_.SetTraffic(lane, with_reducers, sum);
}

void StrandObservers::SetSilence(int peer, int64_t nanoseconds) {
  for (const auto& part : parts_) nanoseconds = std::max(nanoseconds, part->silence[peer].load());
  group_.SetSilence(peer, nanoseconds);
}

void StrandObservers::SetReducerTrouble(const metrics::ReducerTrouble& worst) {
  metrics::ReducerTrouble chosen = worst;
  std::string name;
  for (const auto& part : parts_) {
    const std::scoped_lock lock(part->mutex);
    if (!part->trouble.WorseThan(chosen)) continue;
    chosen = part->trouble;
    chosen.name = name = part->troubled_reducer;
  }
  group_.SetReducerTrouble(chosen);
}

}  // namespace weft::collnet
