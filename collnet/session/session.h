#ifndef WEFT_COLLNET_SESSION_SESSION_H_
#define WEFT_COLLNET_SESSION_SESSION_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "base/versions.h"
#include "collnet/group_options.h"
#include "collnet/inlet.h"
#include "collnet/pairs/courier.h"
#include "collnet/session/bulk.h"
#include "collnet/session/departures.h"
#include "collnet/session/epochs.h"
#include "collnet/session/mesh.h"
#include "collnet/session/reducer_links.h"
#include "collnet/session/strand_observers.h"
#include "collnet/strand/backlog.h"
#include "collnet/strand/salvage.h"
#include "collnet/strand/strand.h"
#include "transport/channel/shared_heap.h"
#include "transport/loop/task.h"
#include "transport/network.h"

namespace weft::collnet {

// One rank's part in a group's agreement: its members, its epochs and its first error. It passes
// control messages to its parts, gives calls to its own strand, to bulk strands or to its courier,
// and turns whatever goes wrong into one error for all. Only the shortcut waits. Belongs to one
// progress loop, or to the simulation, which must poll it after its network.
class Session final : public transport::Task, public Inlet {
 public:
  // `network` and `heap` must outlive the session. `port` is of `network`. It has been provisioned
  // for the group's ring sizes and members, unless its contact has no keys.
  Session(transport::Network& network, std::unique_ptr<transport::Port> port,
          transport::SharedHeap& heap, Nanos peer_timeout);
  ~Session() override { Abort("its communicator was destroyed"); }

  // Starts connecting. Afterwards either connected() or !status().ok() comes to hold.
  void Connect(GroupOptions options, RingSizes ring_sizes);
  bool connected() const { return connected_; }
  const absl::Status& status() const override { return status_; }

  // As on Communicator.
  absl::Status Begin(const Signature& signature) override;
  absl::Status Feed(const Range& range, Request& request) override;
  // Begin, on a bulk strand's session. `digest` is that of the stripe's whole collective.
  absl::Status BeginStripe(const Signature& signature, uint64_t digest);
  // Begin and Feed, and sends at once what can be sent.
  absl::Status Run(const Signature& signature, const Range& whole, Request& request);
  // Spins to finish a small collective on the spot, and returns when it did.
  // Otherwise the next call on the session must be Run, with the same arguments.
  std::optional<Nanos> TryShortcut(const Signature& signature, const Range& whole,
                                   const Patience& patience) {
    if (!connected_ || !status_.ok() || !departures_.Allow(backlog_->next() + 1))
      return std::nullopt;
    return strand_->TryShortcut(signature, whole, patience);
  }
  // As on Communicator. It sends at once what can be sent.
  absl::Status Exchange(std::span<const Transfer> transfers, Request& request);
  void ObservePairs(metrics::GroupObserver& observer);
  // Makes peers let go of memory that is about to be freed. False if a request still uses it.
  bool Forget(const transport::Allocation& allocation);

  // On rank 0: reducers that were leased after Connect. The group takes them up by itself.
  void OfferReducers(ReducerNews news);
  // On rank 0, once connected: moves the group off those that it has.
  void DismissReducers();
  // On rank 0, once connected: what they give the strands that it runs.
  uint32_t GrantedMbps() const;
  // Once connected: whether this is rank 0 of a group that would take them.
  bool WantsReducers() const {
    return epochs_.has_value() && epochs_->wants_reducers() && GainsFromReducers(senders_);
  }
  std::vector<std::string> Lanes() const {
    return mesh_ != nullptr ? mesh_->Lanes() : std::vector<std::string>();
  }
  bool one_host() const { return one_host_; }
  base::Protocol protocol() const { return protocol_; }
  Compression compression() const { return compression_; }
  void Abort(std::string_view reason);
  void Fail(const absl::Status& cause) override;
  // The first error as ranks are told it, and a way to fail with another session's.
  const std::optional<Failure>& failure() const { return failure_; }
  void FailAs(const Failure& failure);
  // Whether this rank has reached all the others, which comes before connected().
  bool meshed() const { return senders_ != 0; }
  // Once meshed: those that the plan counts. They are hosts in a group of two levels, and else
  // ranks.
  int senders() const { return senders_; }
  bool two_levels() const { return two_levels_; }
  // Once meshed: how many strands can carry large collectives. Once connected: how many do.
  int strands() const { return strands_; }
  // Once meshed: the ranks that run on this one's CPUs, itself included.
  int sharers() const { return sharers_; }
  // Once connected: the speed of the slowest rank's link, or 0 after a failure.
  uint32_t link_mbps() const { return strand_.has_value() ? strand_->epoch().link_mbps : 0; }

  // To leave cleanly, poll until Drain returns true or patience ends, then Close.
  bool Drain();
  void Close();

  bool Poll() override;
  void Tick() override;
  transport::Pace pace() const override {
    return strand_.has_value() ? strand_->pace() : Task::pace();
  }
  void OnOutOfMemory() override;
  void PrepareSleep(transport::SleepPlan& plan) override;

 private:
  absl::Status Open(GroupOptions& options);
  absl::Status NotConnected() const;
  absl::Status Enter(Signature signature, uint64_t salt = 0);
  void Control();
  std::optional<Failure> HearReducers();
  void Handle(int member, Message& message);
  void StartStrand(std::vector<transport::Channel*> channels);
  const transport::Allocation* OpenBulletin();
  void FinishMeshing();
  void StartEpochs();
  Courier& GetCourier();
  void PassOnReducers();
  void FollowCommit();
  void PruneReducers();
  std::optional<Failure> CheckPayloads() const;
  void Report();
  // Records the first failure. Settle acts on it, once no caller up the stack uses the connections.
  void Raise(std::optional<Failure> failure);
  void Settle();
  void Disconnect(absl::Status status);

  transport::Network& network_;
  transport::SharedHeap& heap_;
  const int timeout_ticks_;
  std::unique_ptr<transport::Port> port_;  // Until the mesh takes it.
  int rank_ = 0;
  // With no members or loops, and only the reducers that are not passed on yet.
  GroupOptions options_;
  int name_ = 0;  // As in Mesh.
  int senders_ = 0;
  int strands_ = 1;
  int sharers_ = 1;
  RingSizes ring_sizes_;
  metrics::GroupObserver ignorer_;
  std::optional<StrandObservers> strand_observers_;
  metrics::GroupObserver* observer_ = &ignorer_;

  std::optional<Backlog> backlog_;
  Departures departures_;
  // These end with the first error.
  std::unique_ptr<Mesh> mesh_;
  std::optional<ReducerLinks> reducers_;
  std::optional<Salvage> salvage_;
  std::optional<Strand> strand_;
  std::optional<Epochs> epochs_;
  std::optional<Bulk> bulk_;
  std::optional<Courier> courier_;  // From the first send, receive or knock.

  uint64_t events_seen_ = 0;
  bool attention_ = false;  // Run Control even without an event.
  bool connected_ = false;
  bool one_host_ = false;
  bool full_service_ = false;
  bool two_levels_ = false;
  base::Protocol protocol_;
  Compression compression_ = Compression::kOff;
  std::optional<int> closing_ticks_;  // Since Drain was first called.
  std::optional<Failure> failure_;
  absl::Status status_;
};

}  // namespace weft::collnet

#endif  // WEFT_COLLNET_SESSION_SESSION_H_
