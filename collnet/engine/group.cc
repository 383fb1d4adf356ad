#include "collnet/engine/group.h"

#include <algorithm>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "metrics/log.h"
#include "transport/os/status.h"

namespace weft::collnet {
namespace {

using absl::StatusCode;
using metrics::ErrorKind;

// Ample for probes to name a disagreement first.
constexpr int kPatienceTicks = transport::Ticks(3 * kSecond);
// How long a rank that is closing waits to hear that the others have their results.
constexpr int kHandOverTicks = transport::Ticks(400 * kMillisecond);

}  // namespace

Group::Group(transport::Network& network, std::unique_ptr<transport::Port> port, Nanos peer_timeout)
    : network_(network),
      timeout_ticks_(std::max(1, transport::Ticks(peer_timeout))),
      port_(std::move(port)) {}

void Group::Connect(GroupOptions options, Staging staging) {
  if (!status_.ok()) return;
  if (options.observer != nullptr) observer_ = options.observer;
  if (const absl::Status status = Open(options, staging); !status.ok()) {
    Raise(Failure{.code = status.code(), .message = std::string(status.message())});
    Settle();
  }
}

absl::Status Group::Open(GroupOptions& options, Staging staging) {
  const int size = static_cast<int>(options.members.size());
  if (port_ == nullptr) return absl::InternalError("a group was connected twice");
  if (size > kMaxRanks || options.rank < 0 || options.rank >= size) {
    return absl::InvalidArgumentError(absl::StrCat("rank ", options.rank, " of ", size,
                                                   " is out of range; a group has at most ",
                                                   kMaxRanks, " ranks"));
  }
  if (port_->contact().keys.empty())
    WEFT_RETURN_IF_ERROR(port_->Provision(size, staging.BetweenRanks()));
  rank_ = options.rank;
  staging_ = staging;
  requires_reducers_ = options.require_reducers;
  connect_ticks_left_ = transport::Ticks(options.connect_timeout);
  backlog_.emplace(size, *observer_);
  link_mbps_ = port_->mbps();
  reducers_.emplace(network_, port_->options().device, rank_, staging);
  WEFT_ASSIGN_OR_RETURN(mesh_, Mesh::Connect(std::move(port_), rank_, options.members));
  salvage_.emplace(rank_, size,
                   [this](int rank, const Message& message) { mesh_->Send(rank, message); });
  if (rank_ == 0) leader_.emplace(size, staging.max_reducers());
  OfferReducers(std::move(options.reducers));
  return absl::OkStatus();
}

absl::Status Group::Begin(const Signature& signature) {
  WEFT_RETURN_IF_ERROR(Enter(signature));
  backlog_->Report(network_.Now());
  return absl::OkStatus();
}

absl::Status Group::Run(const Signature& signature, const Range& whole, Request& request) {
  WEFT_RETURN_IF_ERROR(Enter(signature));
  WEFT_RETURN_IF_ERROR(backlog_->Feed(whole, request));
  pipeline_->Poll();
  return absl::OkStatus();
}

absl::Status Group::Enter(const Signature& signature) {
  if (!connected_)
    return status_.ok() ? absl::InvalidArgumentError("the group is not connected yet") : status_;
  WEFT_RETURN_IF_ERROR(backlog_->Begin(signature));
  if (!status_.ok()) backlog_->Fail(status_, network_.Now());
  if (backlog_->next() > abandoned_from_) {
    CheckDepartures();
    Settle();
  }
  return status_;
}

absl::Status Group::Feed(const Range& range, Request& request) {
  if (!connected_)
    return status_.ok() ? absl::InvalidArgumentError("the group is not connected yet") : status_;
  return backlog_->Feed(range, request);
}

absl::Status Group::Free(void* pointer) {
  const transport::Allocation* allocation = heap_.Find(static_cast<std::byte*>(pointer), 0);
  if (allocation == nullptr || allocation->mapping.data() != pointer) {
    return absl::InvalidArgumentError(
        "the pointer was not allocated by this communicator, or was freed already");
  }
  if (backlog_.has_value() && backlog_->Uses(*allocation)) {
    return absl::InvalidArgumentError("an unfinished request uses this buffer; wait for it first");
  }
  if (mesh_ != nullptr) mesh_->Forget(allocation->id);
  heap_.Free(*allocation);
  return absl::OkStatus();
}

void Group::OfferReducers(ReducerNews news) {
  if (leader_.has_value()) leader_->Offer(std::move(news));
  attention_ = true;
}

void Group::Abort(std::string_view reason) {
  Raise(Failure{StatusCode::kAborted, ErrorKind::kAborted, rank_,
                absl::StrCat("rank ", rank_, " aborted: ", reason)});
  Settle();
}

void Group::Fail(const absl::Status& cause) {
  if (absl::IsAborted(cause)) return Abort(cause.message());
  Raise(Failure{cause.code(), absl::IsUnavailable(cause) ? ErrorKind::kPeerLost : ErrorKind::kLocal,
                rank_, absl::StrCat("rank ", rank_, " failed: ", cause.message())});
  Settle();
}

bool Group::Drain() {
  if (!connected_ || mesh_ == nullptr || !backlog_->empty()) return true;
  if (!closing_ticks_.has_value()) {
    closing_ticks_ = 0;
    PruneReducers();
  }
  if (*closing_ticks_ >= kHandOverTicks) salvage_->HandOver();
  return mesh_->Drain() && salvage_->Settled();
}

void Group::Close() {
  if (!status_.ok()) return;
  if (mesh_ != nullptr) {
    if (!connected_) return Abort("it left while the group was connecting");
    if (!backlog_->empty()) return Abort("it left with collectives unfinished");
    mesh_->Broadcast(Goodbye{backlog_->next(), pipeline_->chunks_issued()});
  }
  Disconnect(absl::AbortedError("the communicator is closed"));
}

bool Group::Poll() {
  if (mesh_ == nullptr) return false;
  const uint64_t events = mesh_->events() + reducers_->events();
  const bool control = std::exchange(events_seen_, events) != events || attention_;
  if (control) Control();
  return (pipeline_.has_value() && pipeline_->Poll()) || control;
}

void Group::Control() {
  attention_ = false;
  // All messages come before any loss: a rank that fails says why, and then closes its links.
  Raise(mesh_->Receive([&](int member, Message& message) { Handle(member, message); }));
  Raise(mesh_->Check(timeout_ticks_));
  if (!pipeline_.has_value() && !failure_.has_value()) {
    if (auto channels = mesh_->Channels()) {
      one_host_ = std::ranges::all_of(*channels, [](const transport::Channel* channel) {
        return channel == nullptr || channel->kind() == metrics::LaneKind::kMapped;
      });
      pipeline_.emplace(Pipeline::Parts{rank_, staging_, *std::move(channels), &mesh_->port(),
                                        &*backlog_, &*salvage_, &heap_, &network_, observer_});
    }
  }
  reducers_->ReceiveGrants([&](uint32_t id, uint32_t mbps) {
    if (leader_.has_value()) leader_->OnGrant(id, mbps);
  });
  AnswerProposal();
  if (connected_) PruneReducers();
  Lead();
  Settle();
}

void Group::PruneReducers() {
  for (const Unreached& lost :
       reducers_->Prune(*pipeline_, *salvage_, timeout_ticks_, closing_ticks_.has_value())) {
    if (leader_.has_value()) leader_->OnLost(lost);
  }
}

void Group::Lead() {
  while (leader_.has_value() && !failure_.has_value()) {
    std::optional<Message> message = leader_->Next();
    if (!message.has_value()) return;
    mesh_->Broadcast(*message);
    Handle(mesh_->self(), *message);
    AnswerProposal();
  }
}

void Group::Handle(int member, Message& message) {
  if (failure_.has_value()) return;
  const int rank = mesh_->RankOf(member);
  if (auto* failure = std::get_if<Failure>(&message)) {
    if (failure->code == StatusCode::kOk) failure->code = StatusCode::kInternal;
    Raise(std::move(*failure));
  } else if (const auto* waiting = std::get_if<Waiting>(&message)) {
    HandleWaiting(rank, *waiting);
  } else if (const auto* goodbye = std::get_if<Goodbye>(&message)) {
    HandleGoodbye(member, *goodbye);
  } else if (const auto* left = std::get_if<Left>(&message)) {
    salvage_->OnLeft(rank, *left);
  } else if (auto* piece = std::get_if<Salvaged>(&message)) {
    salvage_->OnPiece(rank, std::move(*piece));
  } else if (const auto* propose = std::get_if<Propose>(&message)) {
    reducers_->Dial(propose->candidates);
    owes_reached_ = true;
  } else if (std::holds_alternative<Pause>(message) && connected_) {
    TellLeader(Paused{pipeline_->Pause()});
  } else if (auto* commit = std::get_if<Commit>(&message)) {
    HandleCommit(*commit);
  } else if (const auto* reached = std::get_if<Reached>(&message); reached != nullptr && leader_) {
    leader_->OnReached(member, *reached);
  } else if (const auto* paused = std::get_if<Paused>(&message); paused != nullptr && leader_) {
    leader_->OnPaused(member, *paused);
  }
}

void Group::TellLeader(Message message) {
  if (rank_ == 0) return Handle(mesh_->self(), message);
  mesh_->Send(0, message);
}

void Group::AnswerProposal() {
  if (!owes_reached_ || !pipeline_.has_value()) return;
  if (auto failures = reducers_->Unreachable()) {
    owes_reached_ = false;
    TellLeader(Reached{*std::move(failures), link_mbps_, one_host_, requires_reducers_});
  }
}

void Group::HandleCommit(Commit& commit) {
  const Epoch& epoch = commit.epoch;
  const bool has_owner =
      epoch.rank_weight > 0 || std::ranges::any_of(epoch.reducers, &ReducerShare::weight);
  if (!pipeline_.has_value() || !has_owner || !reducers_->Adopt(epoch, *pipeline_)) {
    return Raise(Failure{
        .culprit = 0,
        .message = absl::StrCat("rank 0 sent rank ", rank_, " a plan that it cannot follow")});
  }
  for (const ReducerRefusal& fallback : commit.fallbacks) {
    observer_->FellBack(fallback.reason);
    if (rank_ == 0) metrics::LogWarning(fallback.message + "; the ranks do that part of the sum");
  }
  if (rank_ == 0 && (epoch.number > 0 || !epoch.reducers.empty())) {
    metrics::LogInfo(absl::StrCat("epoch ", epoch.number, ": ", mesh_->size(), " ranks, ",
                                  epoch.reducers.size(), " reducers"));
  }
  pipeline_->Schedule(std::move(commit.epoch));
  connected_ = true;
}

void Group::HandleWaiting(int rank, const Waiting& waiting) {
  const std::optional<Signature> own = backlog_->Find(waiting.sequence);
  if (!own.has_value() || *own == waiting.signature) return;
  std::string first = absl::StrCat("rank ", rank_, " called ", ToString(*own));
  std::string second = absl::StrCat("rank ", rank, " called ", ToString(waiting.signature));
  if (rank < rank_) std::swap(first, second);
  Raise(Failure{.code = StatusCode::kFailedPrecondition,
                .kind = ErrorKind::kMismatch,
                .message = absl::StrCat("ranks disagree on collective ", waiting.sequence, ": ",
                                        first, ", but ", second)});
}

void Group::HandleGoodbye(int member, const Goodbye& goodbye) {
  if (leader_.has_value()) leader_->OnGoodbye(member, goodbye);
  salvage_->OnGoodbye(mesh_->RankOf(member));
  // A change of epoch that rank 0 began will never be committed.
  if (mesh_->RankOf(member) == 0 && connected_) pipeline_->Resume();
  if (goodbye.collectives < abandoned_from_) {
    abandoned_from_ = goodbye.collectives;
    abandoned_by_ = mesh_->RankOf(member);
  }
  CheckDepartures();
}

void Group::CheckDepartures() {
  if (backlog_->next() <= abandoned_from_) return;
  Raise(Failure{StatusCode::kUnavailable, ErrorKind::kPeerLost, abandoned_by_,
                absl::StrCat("rank ", abandoned_by_, " left after ", abandoned_from_,
                             " collectives, but rank ", rank_, " called another")});
}

void Group::Tick() {
  if (backlog_.has_value()) observer_->Beat(network_.Now());
  if (mesh_ == nullptr) return;
  reducers_->Tick();
  if (closing_ticks_.has_value()) ++*closing_ticks_;
  Report();
  if (connected_) {
    Probe(pipeline_->Tick());
  } else if (connect_ticks_left_-- <= 0) {
    Raise(Failure{
        .code = StatusCode::kDeadlineExceeded,
        .kind = ErrorKind::kPeerTimeout,
        .message = absl::StrCat("rank ", rank_, " timed out connecting: ", mesh_->Missing())});
  }
  Control();
}

void Group::Probe(int stalled_ticks) {
  if (stalled_ticks == 0 || (stalled_ticks > kPatienceTicks && stalled_ticks % 4 != 0)) return;
  const uint64_t sequence = backlog_->oldest();
  const Waiting waiting{sequence, (*backlog_)[sequence].signature};
  // If any two ranks disagree, then some rank and the next do, whatever route the data takes.
  const int next = (rank_ + 1) % mesh_->size();
  const int blocker = pipeline_->Blocker();
  mesh_->Send(next, waiting);
  if (blocker != Owner::kNobody && blocker != next) mesh_->Send(blocker, waiting);
  if (stalled_ticks < kPatienceTicks) return;

  const std::string where =
      absl::StrCat(" collective ", sequence, ", ", ToString(waiting.signature));
  if (pipeline_->found_stray()) {
    Raise(Failure{.code = StatusCode::kFailedPrecondition,
                  .kind = ErrorKind::kMismatch,
                  .message = absl::StrCat("ranks disagree: rank ", rank_,
                                          " got data for another call in", where)});
  } else if (const int rank = pipeline_->Awaited();
             rank != Owner::kNobody && mesh_->HasLeft(rank)) {
    Raise(Failure{
        StatusCode::kUnavailable, ErrorKind::kPeerLost, rank,
        absl::StrCat("rank ", rank, " left before rank ", rank_, " had its data for", where)});
  }
}

void Group::Report() {
  mesh_->Report(*observer_);
  observer_->SetTraffic(metrics::LaneKind::kFabric, /*with_reducers=*/true, reducers_->traffic());
}

void Group::Raise(std::optional<Failure> failure) {
  if (!failure_.has_value() && status_.ok()) failure_ = std::move(failure);
}

void Group::Settle() {
  if (!failure_.has_value() || !status_.ok()) return;
  if (mesh_ != nullptr) mesh_->Broadcast(*failure_);
  const std::string message = metrics::Printable(failure_->message);
  observer_->Failed(failure_->kind, failure_->culprit, message);
  Disconnect({failure_->code, message});
}

// Endpoints close and loans are revoked before any request completes.
void Group::Disconnect(absl::Status status) {
  if (mesh_ != nullptr) Report();
  status_ = std::move(status);
  leader_.reset();
  pipeline_.reset();
  salvage_.reset();
  reducers_.reset();
  mesh_.reset();
  port_.reset();
  if (backlog_.has_value()) backlog_->Fail(status_, network_.Now());
}

}  // namespace weft::collnet
