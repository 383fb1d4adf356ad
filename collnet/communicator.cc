#include "collnet/communicator.h"

#include <algorithm>
#include <mutex>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "collnet/plan/ring_sizes.h"
#include "collnet/session/session.h"
#include "transport/port/worker.h"

namespace weft::collnet {
namespace {

constexpr Nanos kLinger = 800 * kMillisecond;
// Longer than a request to the coordinator may take, so that its own error comes first.
constexpr Nanos kLeaseWait = 6 * kSecond;

Range Whole(const Signature& signature, const void* in, void* out) {
  return {static_cast<const std::byte*>(in), static_cast<std::byte*>(out), signature.bytes(),
          signature.bytes()};
}

}  // namespace

absl::StatusOr<std::unique_ptr<Communicator>> Communicator::Listen(
    transport::Host& host, const CommunicatorOptions& options) {
  if (options.size < 0 || options.size > kMaxRanks) {
    return absl::InvalidArgumentError(
        absl::StrCat("a group has 1 to ", kMaxRanks, " ranks, not ", options.size));
  }
  WEFT_ASSIGN_OR_RETURN(std::shared_ptr<transport::Worker> worker, host.AcquireWorker());
  std::unique_ptr<Communicator> communicator(new Communicator(worker));
  const std::scoped_lock lock(worker->loop());
  WEFT_ASSIGN_OR_RETURN(auto port, worker->OpenPort({.mapped_lanes = options.mapped_lanes,
                                                     .device = options.device,
                                                     .versions = options.versions}));
  if (options.size > 0) {
    WEFT_RETURN_IF_ERROR(
        port->Provision(options.size, RingSizes::For(options.size).BetweenRanks()));
  }
  communicator->contact_ = port->contact();
  communicator->session_ = std::make_unique<Session>(*worker, std::move(port), communicator->heap_,
                                                     options.peer_timeout);
  worker->loop().Add(communicator->session_.get());
  return communicator;
}

Communicator::Communicator(std::shared_ptr<transport::Worker> worker)
    : worker_(std::move(worker)) {}

Communicator::~Communicator() {
  if (session_ == nullptr) return;
  leasing_.reset();
  Close();
  const std::scoped_lock lock(worker_->loop());
  worker_->loop().Remove(session_.get());
  session_.reset();
}

absl::Status Communicator::Join(JoinOptions options) {
  const int size = static_cast<int>(options.members.size());
  GroupOptions group{.rank = options.rank,
                     .members = std::move(options.members),
                     .require_reducers = options.reducers == ReducerUse::kRequire,
                     .observer = options.observer};
  if (options.reducers != ReducerUse::kOff && GainsFromReducers(size)) {
    group.grace = kLeaseWait;
    if (options.rank == 0) group.reducers = Lease(options.lease);
  }

  transport::Loop& loop = worker_->loop();
  std::unique_lock lock(loop);
  session_->Connect(std::move(group), RingSizes::For(std::max(1, size)));
  loop.Drive([&] { return session_->connected() || !session_->status().ok(); });
  absl::Status status = session_->connected() ? absl::OkStatus() : session_->status();
  const bool wants_reducers = session_->WantsReducers();
  lock.unlock();

  if (!wants_reducers) leasing_.reset();
  if (leasing_ == nullptr) return status;
  news_.Follow([this, &loop](ReducerNews news) {
    const std::scoped_lock offering(loop);
    session_->OfferReducers(std::move(news));
    loop.Kick();
  });
  return status;
}

ReducerNews Communicator::Lease(const JoinOptions::Leaser& lease) {
  absl::StatusOr<std::shared_ptr<void>> leasing =
      lease([this](ReducerNews news) { news_.Put(std::move(news)); });
  if (!leasing.ok()) {
    return {
        .refusals = {{metrics::FallbackReason::kAbsent, std::string(leasing.status().message())}}};
  }
  leasing_ = *std::move(leasing);
  return news_.Await(kLeaseWait);
}

absl::Status Communicator::Run(const Signature& signature, const void* in, void* out) {
  transport::Loop& loop = worker_->loop();
  const Range whole = Whole(signature, in, out);
  const std::scoped_lock lock(loop);
  if (loop.MaySpin()) {
    if (const auto now =
            session_->TryShortcut(signature, whole, transport::Loop::kSpinBeforeYield)) {
      loop.Visit(*now);
      return absl::OkStatus();
    }
  }
  Request request;
  WEFT_RETURN_IF_ERROR(session_->Run(signature, whole, request));
  loop.Drive([&] { return request.done(); });
  return request.status();
}

absl::Status Communicator::Start(const Signature& signature, const void* in, void* out,
                                 Request& request) {
  const std::scoped_lock lock(worker_->loop());
  worker_->loop().Kick();
  WEFT_RETURN_IF_ERROR(session_->Begin(signature));
  return session_->Feed(Whole(signature, in, out), request);
}

absl::Status Communicator::Begin(const Signature& signature) {
  const std::scoped_lock lock(worker_->loop());
  return session_->Begin(signature);
}

absl::Status Communicator::Feed(const Range& range, Request& request) {
  const std::scoped_lock lock(worker_->loop());
  worker_->loop().Kick();
  return session_->Feed(range, request);
}

absl::Status Communicator::Wait(const Request& request) {
  if (!request.done()) {
    const std::scoped_lock lock(worker_->loop());
    worker_->loop().Drive([&] { return request.done(); });
  }
  return request.status();
}

absl::StatusOr<void*> Communicator::Allocate(size_t bytes) {
  const std::scoped_lock lock(worker_->loop());
  return heap_.Allocate(bytes);
}

absl::Status Communicator::Free(void* pointer) {
  const std::scoped_lock lock(worker_->loop());
  const transport::Allocation* allocation = heap_.Find(static_cast<std::byte*>(pointer), 0);
  if (allocation == nullptr || allocation->mapping.data() != pointer) {
    return absl::InvalidArgumentError(
        "the pointer was not allocated by this communicator, or was freed already");
  }
  if (!session_->Forget(*allocation)) {
    return absl::InvalidArgumentError("an unfinished request uses this buffer; wait for it first");
  }
  heap_.Free(*allocation);
  return absl::OkStatus();
}

const base::Fd* Communicator::MemfdOf(const void* pointer) const {
  const std::scoped_lock lock(worker_->loop());
  const auto* allocation = heap_.Find(static_cast<const std::byte*>(pointer), 0);
  return allocation != nullptr ? &allocation->memfd : nullptr;
}

void Communicator::OnLoop(absl::FunctionRef<void(transport::Loop& loop, Inlet& inlet)> visit) {
  const std::scoped_lock lock(worker_->loop());
  visit(worker_->loop(), *session_);
  worker_->loop().Kick();
}

std::vector<std::string> Communicator::Lanes() const {
  const std::scoped_lock lock(worker_->loop());
  return session_->Lanes();
}

bool Communicator::OnOneHost() const {
  const std::scoped_lock lock(worker_->loop());
  return session_->one_host();
}

base::Protocol Communicator::protocol() const {
  const std::scoped_lock lock(worker_->loop());
  return session_->protocol();
}

absl::Status Communicator::status() const {
  const std::scoped_lock lock(worker_->loop());
  return session_->status();
}

void Communicator::Abort(std::string_view reason) {
  const std::scoped_lock lock(worker_->loop());
  session_->Abort(reason);
  worker_->loop().Kick();
}

void Communicator::Close() {
  const std::scoped_lock lock(worker_->loop());
  worker_->loop().Drive([&] { return session_->Drain(); }, base::Now() + kLinger);
  session_->Close();
  worker_->loop().Kick();
}

}  // namespace weft::collnet
