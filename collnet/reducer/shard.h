#ifndef WEFT_COLLNET_REDUCER_SHARD_H_
#define WEFT_COLLNET_REDUCER_SHARD_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "base/versions.h"
#include "collnet/plan/ring_sizes.h"
#include "collnet/strand/owner.h"
#include "metrics/group_observer.h"
#include "transport/loop/task.h"
#include "transport/network.h"

namespace weft::collnet {

// What one of a reducer's threads does for one group: an Owner with no data of its own. It knows no
// plan. It reduces whenever the oldest contributions of all ranks are for the same chunk, and
// otherwise waits. A record that it cannot use ends it, and it tells the ranks whose that was.
// Belongs to one progress loop, or to the simulation, which must poll it after its network.
class Shard final : public transport::Task {
 public:
  // `network` must outlive the shard.
  static absl::StatusOr<std::unique_ptr<Shard>> Open(
      transport::Network& network, int ranks, RingSizes ring_sizes,
      base::Versions versions = transport::kWireVersions);

  // What each rank dials, with its rank as its peer index.
  const transport::Contact& contact() const { return port_->contact(); }
  // Tells the group what bandwidth to plan with. 0 asks it to leave.
  void SetGrant(uint32_t mbps);
  // Whether the group has gone, or never came. The shard can then be destroyed.
  bool ended() const { return ended_; }

  // Input bytes of one rank that have been reduced.
  // Of its results, since the last call.
  metrics::CodecBytes TakeCodecBytes() { return choice_.TakeBytes(); }
  uint64_t reduced_bytes() const { return reduced_bytes_; }
  metrics::Traffic traffic() const;

  bool Poll() override;
  void Tick() override;
  void OnOutOfMemory() override;
  transport::Pace pace() const override { return pace_; }

 private:
  struct Rank {
    std::unique_ptr<transport::Connection> connection;
    bool gone = false;
  };

  explicit Shard(transport::Slack& slack) : choice_(/*enabled=*/true, slack) {}
  void Control();
  bool Stalled(const Rank& rank) const;
  // Returns the chunk's size, if there was one.
  std::optional<size_t> ReduceOne();
  void Refuse(int culprit, std::string_view what);
  // Rank 0's piece sets the chunk, but it is the odd one if the next two agree on this one.
  std::optional<Piece> Majority() const;
  void RefuseStray();

  CodecChoice choice_;
  std::unique_ptr<transport::Port> port_;
  std::vector<Rank> ranks_;
  std::optional<Owner> owner_;  // Once every rank has a channel.
  uint32_t max_chunk_ = 0;
  uint64_t events_seen_ = 0;
  uint64_t reduced_bytes_ = 0;
  std::optional<uint32_t> grant_;
  int ticks_ = 0;
  int stray_ticks_ = 0;
  int leaving_ticks_ = 0;
  std::optional<int> refused_ticks_;  // Since Refuse.
  transport::Pace pace_ = transport::Pace::kIndifferent;
  bool ended_ = false;
};

}  // namespace weft::collnet

#endif  // WEFT_COLLNET_REDUCER_SHARD_H_
