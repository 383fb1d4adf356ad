#include "api/nccl/runtime/monitor.h"

#include <array>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/log.h"

namespace weft::nccl {
namespace {

using metrics::ErrorKind;

thread_local std::weak_ptr<Monitor> being_made;
thread_local std::weak_ptr<Monitor> in_progress;

ErrorKind KindOf(const absl::Status& status) {
  switch (status.code()) {
    case absl::StatusCode::kFailedPrecondition:
      return ErrorKind::kMismatch;
    case absl::StatusCode::kUnavailable:
    case absl::StatusCode::kDataLoss:
      return ErrorKind::kPeerLost;
    case absl::StatusCode::kDeadlineExceeded:
      return ErrorKind::kPeerTimeout;
    case absl::StatusCode::kAborted:
      return ErrorKind::kAborted;
    default:
      return ErrorKind::kLocal;
  }
}

}  // namespace

std::shared_ptr<Monitor> Monitor::Begin(Runtime& runtime, uint64_t comm_id) {
  std::shared_ptr<Monitor> monitor(new Monitor(runtime, comm_id));
  being_made = monitor;
  return monitor;
}

std::shared_ptr<Monitor> Monitor::Join(Runtime& runtime, uint64_t comm_id) {
  std::shared_ptr<Monitor> monitor = being_made.lock();
  // The profiler comes last, so one that has its rank belongs to another rank of this process.
  const bool mine = monitor != nullptr && monitor->comm_id_ == comm_id && monitor->rank_ < 0;
  return mine ? monitor : Begin(runtime, comm_id);
}

std::shared_ptr<Monitor> Monitor::Find(std::optional<uint64_t> comm_id) {
  // Taken, so that a later communicator which has no monitor cannot get it.
  std::shared_ptr<Monitor> monitor = std::exchange(being_made, {}).lock();
  const bool mine = monitor != nullptr && (!comm_id.has_value() || monitor->comm_id_ == *comm_id);
  return mine ? monitor : nullptr;
}

std::shared_ptr<Monitor> Monitor::OfServiceThread(Runtime& runtime) {
  thread_local const std::shared_ptr<Monitor> monitor(new Monitor(runtime, 0));
  return monitor;
}

void Monitor::MarkProgressThread() { in_progress = weak_from_this(); }

void Monitor::FollowProgressThread() {
  if (&leader() != this || in_progress.expired()) return;
  const std::scoped_lock lock(mutex_);
  if (followed_ == nullptr) followed_ = in_progress.lock();
  if (followed_ != nullptr) leader_.store(followed_.get(), std::memory_order_release);
}

metrics::GroupRecorder& Monitor::Open(const metrics::GroupIdentity& identity) {
  const bool whole_job = runtime_.NoteProfiler(identity.rank, identity.size);
  const std::scoped_lock lock(mutex_);
  recorder_ = runtime_.agent().page().OpenGroup(identity);
  whole_job_ = whole_job;
  comm_id_.store(identity.id);
  rank_.store(identity.rank);
  return *recorder_;
}

int Monitor::MemberAt(Place place) const {
  return place.in_communicator < 0 && whole_job_ ? place.in_job : place.in_communicator;
}

void Monitor::AddNetTraffic(const metrics::Traffic& traffic,
                            const metrics::CodecBytes& codec_bytes) {
  metrics::PageWriter& page = runtime_.agent().page();
  page.AddNetBytes(metrics::LaneKind::kFabric, metrics::Direction::kSent, traffic.sent_bytes);
  page.AddNetBytes(metrics::LaneKind::kFabric, metrics::Direction::kReceived,
                   traffic.received_bytes);
  page.AddCodecBytes(codec_bytes);
  page.AddRetries(traffic.retries);
  page.AddCreditStalls(traffic.credit_stalls);
  if (traffic.sent_bytes + traffic.received_bytes > 0) Advanced();
}

void Monitor::Advanced() {
  Monitor& self = leader();
  const std::scoped_lock lock(self.mutex_);
  if (self.recorder_ != nullptr) self.recorder_->Progress(++self.advances_);
}

void Monitor::SetSilence(Place peer, Nanos silence) {
  Monitor& self = leader();
  const std::scoped_lock lock(self.mutex_);
  if (self.recorder_ != nullptr) self.recorder_->SetSilence(self.MemberAt(peer), silence);
}

void Monitor::Record(const absl::Status& cause, Place culprit, bool counts) {
  Monitor& self = leader();
  const std::scoped_lock lock(self.mutex_);
  if (self.stopped_.exchange(true)) return;
  self.status_ = cause;
  if (self.recorder_ == nullptr) {
    if (counts) runtime_.agent().page().AddError(KindOf(cause));
  } else if (counts) {
    self.recorder_->Failed(KindOf(cause), self.MemberAt(culprit), cause.message());
  } else {
    self.recorder_->NoteFailure(KindOf(cause), self.MemberAt(culprit), cause.message());
  }
}

absl::Status Monitor::status() {
  Monitor& self = leader();
  const std::scoped_lock lock(self.mutex_);
  return self.status_;
}

agent::Agent::Registration Monitor::OnOutsideFailure(const FailureHandler& handler) {
  const auto on_abort = [this, handler](std::string_view reason) {
    const absl::Status cause = absl::AbortedError(reason);
    Failed(cause);
    handler(cause);
  };
  const auto on_loss = [this, handler](const agent::NeighbourLost& loss) {
    if (loss.group_id != leader().comm_id_) return;
    const absl::Status cause = absl::UnavailableError(loss.reason);
    if (!stopped()) base::LogError(loss.reason);
    Failed(cause, {.in_communicator = loss.member});
    handler(cause);
  };
  agent::Agent& agent = runtime_.agent();
  return std::make_shared<std::array<agent::Agent::Registration, 2>>(
      std::array{agent.OnAbort(on_abort), agent.OnNeighbourLost(on_loss)});
}

absl::Status Monitor::Abandoned() {
  const int rank = runtime_.rank();
  absl::Status cause = absl::AbortedError(absl::StrCat(
      rank < 0 ? "a rank" : absl::StrCat("rank ", rank), " aborted its NCCL communicator"));
  Failed(cause, place());
  return cause;
}

}  // namespace weft::nccl
