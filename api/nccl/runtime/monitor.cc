#include "api/nccl/runtime/monitor.h"

#include "absl/strings/str_cat.h"

namespace weft::nccl {
namespace {

using metrics::ErrorKind;

thread_local std::weak_ptr<Monitor> being_made;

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

metrics::GroupRecorder& Monitor::Open(const metrics::GroupIdentity& identity) {
  const std::scoped_lock lock(mutex_);
  recorder_ = runtime_.agent().page().OpenGroup(identity);
  rank_.store(identity.rank);
  return *recorder_;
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
  const std::scoped_lock lock(mutex_);
  if (recorder_ != nullptr) recorder_->Progress(++advances_);
}

void Monitor::SetSilence(int peer, Nanos silence) {
  const std::scoped_lock lock(mutex_);
  if (recorder_ != nullptr) recorder_->SetSilence(peer, silence);
}

void Monitor::Failed(const absl::Status& cause, int culprit) {
  if (stopped_.exchange(true)) return;
  const std::scoped_lock lock(mutex_);
  if (recorder_ == nullptr) return runtime_.agent().page().AddError(KindOf(cause));
  recorder_->Failed(KindOf(cause), culprit, cause.message());
}

absl::Status Monitor::Abandoned() {
  const int rank = runtime_.rank();
  absl::Status cause = absl::AbortedError(absl::StrCat(
      rank < 0 ? "a rank" : absl::StrCat("rank ", rank), " aborted its NCCL communicator"));
  Failed(cause, rank_.load());
  return cause;
}

}  // namespace weft::nccl
