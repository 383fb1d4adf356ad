#include "collnet/communicator.h"

#include <algorithm>
#include <mutex>
#include <utility>

#include "absl/strings/str_cat.h"
#include "collnet/engine/group.h"
#include "collnet/plan/staging.h"
#include "transport/os/status.h"
#include "transport/worker.h"

namespace weft::collnet {
namespace {

constexpr Nanos kLinger = 800 * kMillisecond;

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
  WEFT_ASSIGN_OR_RETURN(auto port, worker->OpenPort({options.mapped_lanes, options.device}));
  if (options.size > 0) {
    WEFT_RETURN_IF_ERROR(port->Provision(options.size, Staging::For(options.size).BetweenRanks()));
  }
  communicator->contact_ = port->contact();
  communicator->group_ = std::make_unique<Group>(*worker, std::move(port), options.peer_timeout);
  worker->loop().Add(communicator->group_.get());
  return communicator;
}

Communicator::Communicator(std::shared_ptr<transport::Worker> worker)
    : worker_(std::move(worker)) {}

Communicator::~Communicator() {
  if (group_ == nullptr) return;
  Close();
  const std::scoped_lock lock(worker_->loop());
  worker_->loop().Remove(group_.get());
  group_.reset();
}

absl::Status Communicator::Connect(GroupOptions options) {
  const Staging staging = Staging::For(std::max(1, static_cast<int>(options.members.size())));
  const std::scoped_lock lock(worker_->loop());
  group_->Connect(std::move(options), staging);
  worker_->loop().Drive([&] { return group_->connected() || !group_->status().ok(); });
  return group_->connected() ? absl::OkStatus() : group_->status();
}

absl::Status Communicator::Run(const Signature& signature, const void* in, void* out) {
  transport::Loop& loop = worker_->loop();
  const Range whole = Whole(signature, in, out);
  const std::scoped_lock lock(loop);
  if (loop.MaySpin()) {
    if (const auto now = group_->TryShortcut(signature, whole, transport::Loop::kSpinBeforeYield)) {
      loop.Visit(*now);
      return absl::OkStatus();
    }
  }
  Request request;
  WEFT_RETURN_IF_ERROR(group_->Run(signature, whole, request));
  loop.Drive([&] { return request.done(); });
  return request.status();
}

absl::Status Communicator::Start(const Signature& signature, const void* in, void* out,
                                 Request& request) {
  const std::scoped_lock lock(worker_->loop());
  worker_->loop().Kick();
  WEFT_RETURN_IF_ERROR(group_->Begin(signature));
  return group_->Feed(Whole(signature, in, out), request);
}

absl::Status Communicator::Begin(const Signature& signature) {
  const std::scoped_lock lock(worker_->loop());
  return group_->Begin(signature);
}

absl::Status Communicator::Feed(const Range& range, Request& request) {
  const std::scoped_lock lock(worker_->loop());
  worker_->loop().Kick();
  return group_->Feed(range, request);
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
  return group_->Allocate(bytes);
}

absl::Status Communicator::Free(void* pointer) {
  const std::scoped_lock lock(worker_->loop());
  return group_->Free(pointer);
}

const os::Fd* Communicator::MemfdOf(const void* pointer) const {
  const std::scoped_lock lock(worker_->loop());
  const auto* allocation = group_->heap().Find(static_cast<const std::byte*>(pointer), 0);
  return allocation != nullptr ? &allocation->memfd : nullptr;
}

void Communicator::OnLoop(absl::FunctionRef<void(transport::Loop& loop, Inlet& inlet)> visit) {
  const std::scoped_lock lock(worker_->loop());
  visit(worker_->loop(), *group_);
  worker_->loop().Kick();
}

void Communicator::OfferReducers(ReducerNews news) {
  const std::scoped_lock lock(worker_->loop());
  group_->OfferReducers(std::move(news));
  worker_->loop().Kick();
}

bool Communicator::WantsReducers() const {
  const std::scoped_lock lock(worker_->loop());
  return group_->WantsReducers();
}

std::vector<std::string> Communicator::Lanes() const {
  const std::scoped_lock lock(worker_->loop());
  return group_->Lanes();
}

bool Communicator::OnOneHost() const {
  const std::scoped_lock lock(worker_->loop());
  return group_->one_host();
}

absl::Status Communicator::status() const {
  const std::scoped_lock lock(worker_->loop());
  return group_->status();
}

void Communicator::Abort(std::string_view reason) {
  const std::scoped_lock lock(worker_->loop());
  group_->Abort(reason);
  worker_->loop().Kick();
}

void Communicator::Close() {
  const std::scoped_lock lock(worker_->loop());
  worker_->loop().Drive([&] { return group_->Drain(); }, os::Now() + kLinger);
  group_->Close();
  worker_->loop().Kick();
}

}  // namespace weft::collnet
