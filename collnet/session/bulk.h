#ifndef WEFT_COLLNET_SESSION_BULK_H_
#define WEFT_COLLNET_SESSION_BULK_H_

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "collnet/session/combiner.h"
#include "collnet/session/crew.h"
#include "collnet/session/mesh.h"
#include "collnet/session/side_links.h"
#include "collnet/session/strand_observers.h"
#include "collnet/session/striper.h"
#include "collnet/session/survey.h"
#include "collnet/strand/backlog.h"

namespace weft::collnet {

// A session's path for large collectives, beside its own strand. It finds out whether the group has
// two levels, starts this rank's bulk strands, shares the reducers among all of the group's, and
// runs a striper or a combiner. Belongs to the session's loop.
class Bulk {
 public:
  // All that these refer to must outlive it.
  struct Parts {
    const std::vector<std::shared_ptr<StrandLoop>>& loops;  // Only for the constructor.
    transport::PortOptions port;
    int ranks = 0;
    RingSizes ring_sizes;  // The mesh's.
    int timeout_ticks = 0;
    transport::Network& network;
    Backlog& backlog;
    StrandObservers& observers;
  };

  explicit Bulk(const Parts& parts);
  ~Bulk() { crew_.reset(); }

  std::vector<std::string> handles() const { return crew_->handles(); }
  // Once `mesh`, which must outlive this, has channels.
  void Begin(Mesh& mesh, bool requires_reducers);
  // Returns whether the message was for it.
  bool Handle(int rank, Message& message);
  void OnGoodbye(int rank);

  // Whether the placement is known. The next three need that.
  bool Surveyed();
  // The hosts of a group of two levels, or else 0.
  int hosts() const { return levels_.has_value() ? levels_->placement->hosts() : 0; }
  // The most bulk strands that the group can have.
  int strands() const { return levels_.has_value() ? levels_->strands : mesh_->strands(); }
  // Whether any rank of a group of two levels does.
  bool requires_reducers() const { return levels_.has_value() && survey_.requires_reducers(); }

  // On rank 0, for a group that has that many strands.
  void ShareReducers(ReducerNews news, int strands);
  void DismissReducers() { crew_->DismissReducers(); }
  uint32_t GrantedMbps() const { return crew_->GrantedMbps(); }

  // Once.
  void Connect(int strands, GroupOptions options);
  bool started() const { return crew_->started(); }
  bool connected() const {
    return crew_->connected() && (!combiner_.has_value() || combiner_->connected());
  }

  // Returns whether anything happened. Look at failure() afterwards.
  bool Poll();
  void Tick();
  void PrepareSleep(transport::SleepPlan& plan) { crew_->PrepareSleep(plan); }
  const std::optional<Failure>& failure() const {
    return crew_->failure().has_value() ? crew_->failure() : failure_;
  }
  void Report() const;

  // As on Session.
  bool Drain();
  void Fail(const Failure& failure) { crew_->Fail(failure); }
  void Close() { crew_->Close(); }

 private:
  const int ranks_;
  const transport::PortOptions port_;
  const RingSizes ring_sizes_;
  const int timeout_ticks_;
  transport::Network& network_;
  Backlog& backlog_;
  StrandObservers& observers_;
  Mesh* mesh_ = nullptr;

  Survey survey_;
  bool surveyed_ = false;
  std::optional<Survey::Levels> levels_;
  std::unique_ptr<SideLinks> neighbours_;
  std::optional<Crew> crew_;
  std::optional<Striper> striper_;
  std::optional<Combiner> combiner_;
  bool combining_ = false;
  size_t shards_shared_ = 0;
  std::optional<Failure> failure_;
};

}  // namespace weft::collnet

#endif  // WEFT_COLLNET_SESSION_BULK_H_
