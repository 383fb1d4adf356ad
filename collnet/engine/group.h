#ifndef WEFT_COLLNET_ENGINE_GROUP_H_
#define WEFT_COLLNET_ENGINE_GROUP_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>

#include "absl/status/statusor.h"
#include "collnet/engine/backlog.h"
#include "collnet/engine/leader.h"
#include "collnet/engine/mesh.h"
#include "collnet/engine/messages.h"
#include "collnet/engine/pipeline.h"
#include "collnet/engine/reducer_links.h"
#include "collnet/engine/salvage.h"
#include "collnet/group_options.h"
#include "collnet/inlet.h"
#include "collnet/plan/staging.h"
#include "collnet/request.h"
#include "transport/network.h"
#include "transport/shared_heap.h"
#include "transport/task.h"

namespace weft::collnet {

// One rank of a group: it connects, follows rank 0 from epoch to epoch, runs the pipeline, and
// turns whatever goes wrong into one error for all. Only the shortcut waits. Belongs to one
// progress loop, or to the simulation, which must poll it after its network.
class Group final : public transport::Task, public Inlet {
 public:
  // `port` is of `network`, which must outlive the group. It has been provisioned for `staging` and
  // the number of members, unless its contact has no keys.
  Group(transport::Network& network, std::unique_ptr<transport::Port> port, Nanos peer_timeout);
  ~Group() override { Abort("its communicator was destroyed"); }

  // Starts connecting. Afterwards either connected() or !status().ok() comes to hold.
  void Connect(GroupOptions options, Staging staging);
  bool connected() const { return connected_; }
  const absl::Status& status() const override { return status_; }

  // As on Communicator.
  absl::Status Begin(const Signature& signature) override;
  absl::Status Feed(const Range& range, Request& request) override;
  // Both of those, and sends at once what can be sent.
  absl::Status Run(const Signature& signature, const Range& whole, Request& request);
  // Spins for up to `patience` to finish a small collective on the spot, and returns when it did.
  // Otherwise the next call on the group must be Run, with the same arguments.
  std::optional<Nanos> TryShortcut(const Signature& signature, const Range& whole, Nanos patience) {
    if (!connected_ || !status_.ok() || backlog_->next() >= abandoned_from_) return std::nullopt;
    return pipeline_->TryShortcut(signature, whole, patience);
  }
  absl::StatusOr<void*> Allocate(size_t bytes) { return heap_.Allocate(bytes); }
  absl::Status Free(void* pointer);
  const transport::SharedHeap& heap() const { return heap_; }
  void OfferReducers(ReducerNews news);
  bool WantsReducers() const { return leader_.has_value() && leader_->wants_reducers(); }
  std::vector<std::string> Lanes() const {
    return mesh_ != nullptr ? mesh_->Lanes() : std::vector<std::string>();
  }
  bool one_host() const { return one_host_; }
  void Abort(std::string_view reason);
  void Fail(const absl::Status& cause) override;

  // To leave cleanly, poll until Drain returns true or patience ends, then Close.
  bool Drain();
  void Close();

  bool Poll() override;
  void Tick() override;

 private:
  absl::Status Open(GroupOptions& options, Staging staging);
  absl::Status Enter(const Signature& signature);
  void Control();
  void PruneReducers();
  void Lead();
  void Handle(int member, Message& message);
  void HandleWaiting(int rank, const Waiting& waiting);
  void HandleGoodbye(int member, const Goodbye& goodbye);
  void HandleCommit(Commit& commit);
  void AnswerProposal();
  void TellLeader(Message message);
  void CheckDepartures();
  void Probe(int stalled_ticks);
  void Report();
  // Records the first failure. Settle acts on it, once no caller up the stack uses the connections.
  void Raise(std::optional<Failure> failure);
  void Settle();
  void Disconnect(absl::Status status);

  transport::Network& network_;
  const int timeout_ticks_;
  std::unique_ptr<transport::Port> port_;  // Until the mesh takes it.
  int rank_ = 0;
  uint32_t link_mbps_ = 0;
  Staging staging_;
  bool requires_reducers_ = false;
  int connect_ticks_left_ = 0;
  metrics::GroupObserver ignorer_;
  metrics::GroupObserver* observer_ = &ignorer_;

  transport::SharedHeap heap_;
  std::optional<Backlog> backlog_;
  std::unique_ptr<Mesh> mesh_;
  std::optional<ReducerLinks> reducers_;
  std::optional<Salvage> salvage_;
  std::optional<Pipeline> pipeline_;
  std::optional<Leader> leader_;

  uint64_t events_seen_ = 0;
  bool attention_ = false;  // Run Control even without an event.
  bool owes_reached_ = false;
  bool one_host_ = false;
  bool connected_ = false;
  std::optional<int> closing_ticks_;  // Since Drain was first called.
  // The first collective that a rank which has left took no part in, and that rank.
  uint64_t abandoned_from_ = UINT64_MAX;
  int abandoned_by_ = 0;
  std::optional<Failure> failure_;
  absl::Status status_;
};

}  // namespace weft::collnet

#endif  // WEFT_COLLNET_ENGINE_GROUP_H_
