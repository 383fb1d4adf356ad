#include "collnet/session/session.h"

#include <algorithm>
#include <iterator>
#include <new>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/log.h"
#include "base/shape.h"
#include "base/signature_check.h"
#include "base/status.h"
#include "collnet/plan/budget.h"
#include "collnet/session/stall_probe.h"

namespace weft::collnet {
namespace {

using absl::StatusCode;
using metrics::ErrorKind;

// How long a rank that is closing waits to hear that the others have their results.
constexpr int kHandOverTicks = transport::Ticks(400 * kMillisecond);

// Smaller calls are losses, norms and counters, which gain nothing and should stay exact.
constexpr uint64_t kLeastInt8Bytes = 64 << 10;

// A root that sums for itself would skip the second rounding, so the bits would depend on the plan.
bool SuitsInt8(const Signature& signature) {
  return static_cast<int>(signature.kind) < kKinds && ShapeOf(signature.kind).reduces() &&
         !ShapeOf(signature.kind).rooted() && HasInt8(signature.type) &&
         (signature.op == ReduceOp::kSum || signature.op == ReduceOp::kAvg) &&
         signature.bytes() >= kLeastInt8Bytes;
}

}  // namespace

Session::Session(transport::Network& network, std::unique_ptr<transport::Port> port,
                 transport::SharedHeap& heap, Nanos peer_timeout)
    : network_(network),
      heap_(heap),
      timeout_ticks_(std::max(1, transport::Ticks(peer_timeout))),
      port_(std::move(port)) {}

void Session::Connect(GroupOptions options, RingSizes ring_sizes) {
  if (!status_.ok()) return;
  if (options.observer != nullptr) observer_ = options.observer;
  ring_sizes_ = ring_sizes;
  if (const absl::Status status = Open(options); !status.ok()) {
    Raise(Failure{.code = status.code(), .message = std::string(status.message())});
    Settle();
  }
}

absl::Status Session::Open(GroupOptions& options) {
  const int size = static_cast<int>(options.members.size());
  if (port_ == nullptr) return absl::InternalError("a group was connected twice");
  if (size > kMaxRanks || options.rank < 0 || options.rank >= size) {
    return absl::InvalidArgumentError(absl::StrCat("rank ", options.rank, " of ", size,
                                                   " is out of range; a group has at most ",
                                                   kMaxRanks, " ranks"));
  }
  if (port_->contact().keys.empty())
    WEFT_RETURN_IF_ERROR(port_->Provision(size, ring_sizes_.BetweenRanks()));
  rank_ = name_ = options.rank;
  const Placement* const placement =
      options.bulk.has_value() ? options.bulk->placement.get() : nullptr;
  std::vector<int> names;
  for (int host = 0; placement != nullptr && host < size; ++host)
    names.push_back(placement->Carrier(host, options.bulk->index));
  if (placement != nullptr) name_ = names[rank_];

  const auto loops = std::exchange(options.strand_loops, {});
  const bool may_stripe =
      (loops.size() > 1 && size > 1) || (options.full_service && GainsFromLevels(size));
  if (may_stripe) observer_ = &strand_observers_.emplace(*observer_, size, loops.size());
  backlog_.emplace(placement != nullptr ? placement->ranks() : size, *observer_,
                   placement != nullptr);
  if (may_stripe) {
    bulk_.emplace(Bulk::Parts{loops, port_->options(), size, ring_sizes_, timeout_ticks_, network_,
                              *backlog_, *strand_observers_});
  }
  reducers_.emplace(network_, port_->options(), rank_, name_, ring_sizes_, timeout_ticks_);
  const Member self{rank_,
                    size,
                    may_stripe ? bulk_->handles() : std::vector<std::string>(),
                    options.cpu_pool,
                    options.compression,
                    options.full_service};
  WEFT_ASSIGN_OR_RETURN(mesh_, Mesh::Connect(std::move(port_), self,
                                             std::exchange(options.members, {}), std::move(names)));
  salvage_.emplace(rank_, size,
                   [this](int rank, const Message& message) { mesh_->Send(rank, message); });
  const int strands = options.bulk.has_value() ? options.bulk->strands : 1;
  const size_t max_shards = MostShards(size, strands) / strands;
  epochs_.emplace(Epochs::Parts{*mesh_, *reducers_, *observer_, max_shards,
                                options.require_reducers, options.bulk});
  options_ = std::move(options);
  attention_ = true;
  return absl::OkStatus();
}

absl::Status Session::NotConnected() const {
  return status_.ok() ? absl::InvalidArgumentError("the group is not connected yet") : status_;
}

absl::Status Session::Begin(const Signature& signature) {
  WEFT_RETURN_IF_ERROR(Enter(signature));
  backlog_->Report(network_.Now());
  return absl::OkStatus();
}

absl::Status Session::BeginStripe(const Signature& signature, uint64_t digest) {
  return Enter(signature, digest);
}

absl::Status Session::Run(const Signature& signature, const Range& whole, Request& request) {
  WEFT_RETURN_IF_ERROR(Enter(signature));
  WEFT_RETURN_IF_ERROR(backlog_->Feed(whole, request));
  strand_->Poll();
  return absl::OkStatus();
}

absl::Status Session::Enter(Signature signature, uint64_t salt) {
  if (!connected_) return NotConnected();
  // A stripe goes as its whole collective does.
  if (!options_.bulk.has_value())
    signature.int8 = compression_ == Compression::kInt8 && SuitsInt8(signature);
  WEFT_RETURN_IF_ERROR(backlog_->Begin(signature, salt));
  if (!status_.ok()) backlog_->Fail(status_, network_.Now());
  if (!departures_.Allow(backlog_->next())) {
    Raise(departures_.Check(rank_, backlog_->next()));
    Settle();
  }
  return status_;
}

absl::Status Session::Feed(const Range& range, Request& request) {
  return connected_ ? backlog_->Feed(range, request) : NotConnected();
}

Courier& Session::GetCourier() {
  if (courier_.has_value()) return *courier_;
  courier_.emplace(
      Courier::Parts{rank_, mesh_->size(), network_, mesh_->port().options(),
                     ring_sizes_.OfPairs(mesh_->size()), compression_ != Compression::kOff,
                     [this](int rank, const Knock& knock) { mesh_->Send(rank, knock); }});
  for (int rank = 0; rank < mesh_->size(); ++rank) {
    if (mesh_->HasLeft(rank)) courier_->OnGoodbye(rank);
  }
  return *courier_;
}

void Session::ObservePairs(metrics::GroupObserver& observer) {
  if (connected_ && mesh_ != nullptr) GetCourier().SetObserver(observer);
}

absl::Status Session::Exchange(std::span<const Transfer> transfers, Request& request) {
  if (!connected_ || !status_.ok()) return NotConnected();
  WEFT_RETURN_IF_ERROR(CheckTransfers(transfers, mesh_->size()));
  if (!full_service_) {
    return absl::UnimplementedError(
        "a rank of this group runs a release with no sends, receives or alltoallv; run the same "
        "one on all");
  }
  // The exception must not leave the caller's request or buffers behind in the courier.
  try {
    GetCourier().Post(transfers, request);
    courier_->Poll();
  } catch (const std::bad_alloc&) {
    Fail(base::OutOfMemoryError("for a send or a receive"));
    return status_;
  }
  if (courier_->failure().has_value()) FailAs(*courier_->failure());
  return absl::OkStatus();
}

bool Session::Forget(const transport::Allocation& allocation) {
  if (courier_.has_value() && courier_->Uses(allocation)) return false;
  if (backlog_.has_value() && backlog_->Uses(allocation)) return false;
  if (mesh_ != nullptr) mesh_->Forget(allocation.id);
  return true;
}

void Session::OfferReducers(ReducerNews news) {
  std::ranges::move(news.offers, std::back_inserter(options_.reducers.offers));
  std::ranges::move(news.refusals, std::back_inserter(options_.reducers.refusals));
  options_.awaits_reducers = false;
  attention_ = true;
}

void Session::DismissReducers() {
  if (mesh_ == nullptr) return;
  options_.reducers = {};
  epochs_->DismissReducers();
  if (bulk_.has_value()) bulk_->DismissReducers();
  attention_ = true;
}

uint32_t Session::GrantedMbps() const {
  if (mesh_ == nullptr) return 0;
  return bulk_.has_value() ? bulk_->GrantedMbps() : epochs_->granted_mbps();
}

// Reducers wait here until it is known whether bulk strands will take them.
void Session::PassOnReducers() {
  if (rank_ != 0 || options_.reducers.empty() || !epochs_->started()) return;
  if (epochs_->strands() == 0) return epochs_->Offer(std::exchange(options_.reducers, {}));
  bulk_->ShareReducers(std::exchange(options_.reducers, {}), epochs_->strands());
}

void Session::FailAs(const Failure& failure) {
  Raise(failure);
  Settle();
}

void Session::Abort(std::string_view reason) {
  Raise(Failure{StatusCode::kAborted, ErrorKind::kAborted, name_,
                absl::StrCat("rank ", name_, " aborted: ", reason)});
  Settle();
}

void Session::Fail(const absl::Status& cause) {
  if (absl::IsAborted(cause)) return Abort(cause.message());
  Raise(Failure{cause.code(), absl::IsUnavailable(cause) ? ErrorKind::kPeerLost : ErrorKind::kLocal,
                name_, absl::StrCat("rank ", name_, " failed: ", cause.message())});
  Settle();
}

bool Session::Drain() {
  if (!connected_ || mesh_ == nullptr || !backlog_->empty() ||
      (courier_.has_value() && !courier_->idle()))
    return true;
  if (!closing_ticks_.has_value()) {
    closing_ticks_ = 0;
    PruneReducers();
  }
  if (*closing_ticks_ >= kHandOverTicks) salvage_->HandOver();
  const bool stripes_drained = !bulk_.has_value() || bulk_->Drain();
  const bool pairs_drained = !courier_.has_value() || courier_->Drain();
  return mesh_->Drain() && salvage_->Settled() && stripes_drained && pairs_drained;
}

void Session::Close() {
  if (!status_.ok()) return;
  if (mesh_ != nullptr) {
    if (!connected_) return Abort("it left while the group was connecting");
    if (!backlog_->empty()) return Abort("it left with collectives unfinished");
    if (courier_.has_value() && !courier_->idle())
      return Abort("it left with sends or receives unfinished");
    mesh_->Broadcast(Goodbye{backlog_->next(), strand_->chunks_issued()});
    if (bulk_.has_value()) bulk_->Close();
  }
  Disconnect(absl::AbortedError("the communicator is closed"));
}

bool Session::Poll() {
  if (mesh_ == nullptr) return false;
  const uint64_t events = mesh_->events() + reducers_->events();
  const bool striped = bulk_.has_value() && bulk_->Poll();
  if (striped && (!connected_ || bulk_->failure().has_value())) attention_ = true;
  const bool exchanged = courier_.has_value() && courier_->Poll();
  if (courier_.has_value() && courier_->failure().has_value()) attention_ = true;
  const bool control = std::exchange(events_seen_, events) != events || attention_;
  if (control) Control();
  return (strand_.has_value() && strand_->Poll()) || control || striped || exchanged;
}

void Session::OnOutOfMemory() { Fail(base::OutOfMemoryError("on a progress thread")); }

void Session::PrepareSleep(transport::SleepPlan& plan) {
  if (bulk_.has_value()) bulk_->PrepareSleep(plan);
}

void Session::Control() {
  attention_ = false;
  // All messages come before any loss: a rank that fails says why, and then closes its links.
  Raise(mesh_->Receive([&](int member, Message& message) { Handle(member, message); }));
  if (bulk_.has_value()) Raise(bulk_->failure());
  Raise(mesh_->Check(timeout_ticks_));
  if (courier_.has_value()) Raise(courier_->failure());
  if (!strand_.has_value() && !failure_.has_value()) {
    if (auto channels = mesh_->Channels()) StartStrand(*std::move(channels));
  }
  if (strand_.has_value() && !meshed() && (!bulk_.has_value() || bulk_->Surveyed()))
    FinishMeshing();
  if (meshed() && !epochs_->started() && !options_.awaits_reducers) StartEpochs();
  Raise(HearReducers());
  if (connected_) Raise(CheckPayloads());
  if (connected_) PruneReducers();
  PassOnReducers();
  if (!failure_.has_value()) Raise(epochs_->Advance());
  FollowCommit();
  Settle();
}

std::optional<Failure> Session::HearReducers() {
  std::optional<Failure> complaint =
      reducers_->Receive([&](uint32_t id, uint32_t mbps) { epochs_->OnGrant(id, mbps); });
  if (!complaint.has_value() || !InRange(complaint->culprit, mesh_->size())) return complaint;
  const int name = mesh_->NameOf(complaint->culprit);
  if (std::exchange(complaint->culprit, name) != name)
    absl::StrAppend(&complaint->message, ". It counts hosts as ranks, and means rank ", name);
  return complaint;
}

void Session::Handle(int member, Message& message) {
  if (failure_.has_value()) return;
  const int rank = mesh_->RankOf(member);
  if (bulk_.has_value() && bulk_->Handle(rank, message)) return;
  if (auto* failure = std::get_if<Failure>(&message)) {
    if (failure->code == StatusCode::kOk) failure->code = StatusCode::kInternal;
    Raise(std::move(*failure));
  } else if (const auto* waiting = std::get_if<Waiting>(&message)) {
    // The group's own session names a mismatch, or a rank that left early, in the caller's terms.
    if (!options_.bulk.has_value()) Raise(CompareCalls(rank_, *backlog_, rank, *waiting));
  } else if (const auto* goodbye = std::get_if<Goodbye>(&message)) {
    epochs_->OnGoodbye(member, *goodbye);
    salvage_->OnGoodbye(rank);
    if (bulk_.has_value()) bulk_->OnGoodbye(rank);
    if (courier_.has_value()) courier_->OnGoodbye(rank);
    if (!options_.bulk.has_value()) departures_.Add(rank, *goodbye);
    Raise(departures_.Check(rank_, backlog_->next()));
  } else if (const auto* knock = std::get_if<Knock>(&message)) {
    if (strand_.has_value()) GetCourier().OnKnock(rank, *knock);
  } else if (const auto* left = std::get_if<Left>(&message)) {
    salvage_->OnLeft(rank, *left);
  } else if (auto* piece = std::get_if<Salvaged>(&message)) {
    salvage_->OnPiece(rank, std::move(*piece));
  } else {
    Raise(epochs_->Handle(member, message));
    FollowCommit();
  }
}

// The first epoch says how many bulk strands there are. The group is connected once they are.
void Session::FollowCommit() {
  if (connected_ || !epochs_->committed() || failure_.has_value()) return;
  strands_ = std::max(1, epochs_->strands());
  if (epochs_->strands() == 0) {
    bulk_.reset();
  } else if (!bulk_->started()) {
    bulk_->Connect(strands_, options_);
  }
  connected_ = !bulk_.has_value() || bulk_->connected();
}

void Session::StartStrand(std::vector<transport::Channel*> channels) {
  protocol_ = mesh_->protocol();
  if (mesh_->size() > 1) compression_ = options_.compression = mesh_->compression();
  one_host_ = std::ranges::all_of(channels, [](const transport::Channel* channel) {
    return channel == nullptr || channel->kind() == metrics::LaneKind::kMapped;
  });
  strand_.emplace(Strand::Parts{
      rank_, ring_sizes_, std::move(channels), mesh_->port(), *backlog_, *salvage_, heap_, network_,
      *observer_, compression_ != Compression::kOff,
      options_.bulk.has_value() ? options_.bulk->placement.get() : nullptr, OpenBulletin()});
  sharers_ = mesh_->Sharers(mesh_->self());
  full_service_ = mesh_->full_service();
  if (bulk_.has_value()) bulk_->Begin(*mesh_, options_.require_reducers);
}

// Two ranks have one reader for each result, and few enough rings to keep in the cache.
const transport::Allocation* Session::OpenBulletin() {
  if (!one_host_ || mesh_->size() <= 2 || options_.bulk.has_value() ||
      (protocol_.features & transport::kFeatureTerms) == 0)
    return nullptr;
  const absl::StatusOr<void*> memory = heap_.Allocate(Bulletin::kBytes);
  return memory.ok() ? heap_.Find(static_cast<std::byte*>(*memory), 0) : nullptr;
}

void Session::FinishMeshing() {
  two_levels_ = bulk_.has_value() && bulk_->hosts() != 0;
  senders_ = two_levels_ ? bulk_->hosts() : mesh_->size();
  if (bulk_.has_value() && !one_host_) strands_ = std::max(1, bulk_->strands());
}

void Session::StartEpochs() {
  int strands = strands_;
  const bool required = options_.require_reducers || (two_levels_ && bulk_->requires_reducers());
  // A release 1 reducer, or one that is short of memory, may give fewer shards than were asked for.
  if (rank_ == 0 && required && GainsFromReducers(senders_))
    strands = std::min(strands, static_cast<int>(options_.reducers.offers.size()));
  epochs_->Start(*strand_, one_host_, strands > 1 || two_levels_ ? strands : 0);
}

std::optional<Failure> Session::CheckPayloads() const {
  const int sender = strand_->corrupt();
  if (sender == kNobody) return std::nullopt;
  const bool rank = sender < mesh_->size();
  return Failure{
      .kind = ErrorKind::kMismatch,
      .culprit = rank ? mesh_->NameOf(sender) : -1,
      .message = absl::StrCat("rank ", name_, " cannot decode a record from ",
                              rank ? absl::StrCat("rank ", mesh_->NameOf(sender))
                                   : "reducer " + reducers_->NameOf(sender - mesh_->size()),
                              "; check the sender's memory and link")};
}

void Session::PruneReducers() {
  for (const Unreached& lost : reducers_->Prune(*strand_, *salvage_, closing_ticks_.has_value())) {
    epochs_->OnLost(lost);
  }
}

void Session::Tick() {
  if (backlog_.has_value()) observer_->Beat(network_.Now());
  if (mesh_ == nullptr) return;
  reducers_->Tick();
  epochs_->Measure();
  if (bulk_.has_value()) bulk_->Tick();
  if (courier_.has_value()) courier_->Tick(timeout_ticks_);
  if (closing_ticks_.has_value()) ++*closing_ticks_;
  Report();
  Raise(connected_ ? ProbeStall(strand_->Tick(), *mesh_, *backlog_, *strand_)
                   : mesh_->TickConnecting(timeout_ticks_));
  Control();
}

void Session::Report() {
  if (bulk_.has_value()) bulk_->Report();
  mesh_->Report(*observer_);
  if (strand_.has_value()) observer_->AddCodecBytes(strand_->TakeCodecBytes());
  observer_->SetTraffic(metrics::LaneKind::kFabric, /*with_reducers=*/true, reducers_->traffic());
}

void Session::Raise(std::optional<Failure> failure) {
  if (!failure_.has_value() && status_.ok()) failure_ = std::move(failure);
}

void Session::Settle() {
  if (!failure_.has_value() || !status_.ok()) return;
  if (mesh_ != nullptr) mesh_->Broadcast(*failure_);
  if (bulk_.has_value()) bulk_->Fail(*failure_);
  const std::string message = base::Printable(failure_->message);
  observer_->Failed(failure_->kind, failure_->culprit, message);
  Disconnect({failure_->code, message});
}

// Endpoints close and loans are revoked before any request completes.
void Session::Disconnect(absl::Status status) {
  if (bulk_.has_value()) bulk_->Report();
  bulk_.reset();
  if (strand_observers_.has_value()) strand_observers_->Flush();
  if (mesh_ != nullptr) Report();
  status_ = std::move(status);
  if (courier_.has_value()) courier_->End(status_);
  courier_.reset();
  epochs_.reset();
  strand_.reset();
  salvage_.reset();
  reducers_.reset();
  mesh_.reset();
  port_.reset();
  if (backlog_.has_value()) backlog_->Fail(status_, network_.Now());
}

}  // namespace weft::collnet
