#ifndef WEFT_COLLNET_SESSION_STRAND_OBSERVERS_H_
#define WEFT_COLLNET_SESSION_STRAND_OBSERVERS_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include "metrics/group_observer.h"

namespace weft::collnet {

// Makes a session and its bulk strands look like one to the group's observer. The session reports
// to this, and each strand to its own part, from its own thread. Their reports are passed on with
// the session's next, about ten times a second.
class StrandObservers final : public metrics::GroupObserver {
 public:
  // `group` must outlive it.
  // It has a part for each of `strands`, and one more for a combiner.
  StrandObservers(metrics::GroupObserver& group, int ranks, int strands);
  ~StrandObservers() override;

  // `names` are as in Mesh. Call it before the strand runs.
  metrics::GroupObserver& Of(int strand, std::vector<int> names);
  metrics::GroupObserver& OfCombiner();
  // Whether that strand's present epoch has reducers.
  bool UsesReducers(int strand) const;

  void Entered(uint64_t sequence, const Signature& signature, int64_t now) override {
    group_.Entered(sequence, signature, now);
  }
  void Finished(uint64_t sequence, metrics::Path path, bool ok, int64_t now) override {
    group_.Finished(sequence, path, ok, now);
  }
  void WaitedFor(int peer, int64_t nanoseconds) override { group_.WaitedFor(peer, nanoseconds); }
  void AddCodecBytes(const metrics::CodecBytes& bytes) override { group_.AddCodecBytes(bytes); }
  void FellBack(metrics::FallbackReason reason) override { group_.FellBack(reason); }
  void EnteredEpoch(uint32_t epoch, int reducers) override { group_.EnteredEpoch(epoch, reducers); }
  void Failed(metrics::ErrorKind kind, int culprit, std::string_view message) override {
    group_.Failed(kind, culprit, message);
  }

  void Beat(int64_t now) override;
  void Progress(uint64_t pieces) override;
  void SetTraffic(metrics::LaneKind lane, bool with_reducers,
                  const metrics::Traffic& totals) override;
  void SetSilence(int peer, int64_t nanoseconds) override;
  void SetReducerTrouble(const metrics::ReducerTrouble& worst) override;

  // Passes on the strands' waits, fallbacks and epochs now.
  void Flush();

 private:
  class Part;

  metrics::GroupObserver& group_;
  const int ranks_;
  std::vector<std::unique_ptr<Part>> parts_;
  size_t fallbacks_told_ = 0;
};

}  // namespace weft::collnet

#endif  // WEFT_COLLNET_SESSION_STRAND_OBSERVERS_H_
