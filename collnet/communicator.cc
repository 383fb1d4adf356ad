#include "collnet/communicator.h"

#include <algorithm>
#include <mutex>
#include <set>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/log.h"
#include "base/status.h"
#include "collnet/plan/budget.h"
#include "collnet/plan/ring_sizes.h"
#include "collnet/session/session.h"
#include "transport/port/worker.h"

namespace weft::collnet {
namespace {

constexpr Nanos kLinger = 800 * kMillisecond;
// Longer than a request to the coordinator may take, so that its own error comes first.
constexpr Nanos kLeaseWait = 6 * kSecond;

class WorkerLoop final : public StrandLoop {
 public:
  // `own`: it is the session's loop, which is locked already.
  WorkerLoop(std::shared_ptr<transport::Worker> worker, bool own)
      : worker_(std::move(worker)), own_(own) {}

  void Visit(absl::FunctionRef<void()> change) override {
    std::unique_lock lock(worker_->loop(), std::defer_lock);
    if (!own_) lock.lock();
    change();
    worker_->loop().Kick();
  }
  transport::Network& network() override { return *worker_; }
  void Add(transport::Task* task) override { worker_->loop().Add(task); }
  void Remove(transport::Task* task) override { worker_->loop().Remove(task); }

 private:
  const std::shared_ptr<transport::Worker> worker_;
  const bool own_;
};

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
  std::unique_ptr<Communicator> communicator(new Communicator(host, worker));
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

Communicator::Communicator(transport::Host& host, std::shared_ptr<transport::Worker> worker)
    : host_(host), worker_(std::move(worker)) {}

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
  const bool leases =
      options.rank == 0 && options.reducers != ReducerUse::kOff && GainsFromReducers(size);
  GroupOptions group{.rank = options.rank,
                     .members = std::move(options.members),
                     .require_reducers = options.reducers == ReducerUse::kRequire,
                     .compression = options.compression,
                     .awaits_reducers = leases,
                     .observer = options.observer,
                     .strand_loops = StrandLoops(size),
                     .cpu_pool = host_.wiring().cpu_pool,
                     .full_service = options.full_service};
  const auto loops = static_cast<int>(group.strand_loops.size());
  if (host_.strands_given()) group.cpu_pool.cpus = 0;

  transport::Loop& loop = worker_->loop();
  std::unique_lock lock(loop);
  session_->Connect(std::move(group), RingSizes::For(std::max(1, size)));
  // A lease has a shard for each strand, so it waits until their number is known.
  loop.Drive([&] { return session_->meshed() || !session_->status().ok(); });
  ReducerNews leased;
  if (leases && session_->meshed()) {
    const int senders = session_->senders();
    const int strands = session_->strands();
    lock.unlock();
    if (GainsFromReducers(senders)) leased = Lease(options, senders, strands);
    lock.lock();
    session_->OfferReducers(leased);
  }
  loop.Drive([&] { return session_->connected() || !session_->status().ok(); });
  if (session_->connected()) cluster_ = Survey(session_->senders(), leased.offers);
  claim_ = NodeBudget::Claim(size, std::min(loops, session_->strands()), session_->two_levels());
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

void Communicator::DismissReducers() {
  leasing_.reset();
  const std::scoped_lock lock(worker_->loop());
  session_->DismissReducers();
  worker_->loop().Kick();
}

Cluster Communicator::Survey(int size, const std::vector<ReducerOffer>& offers) const {
  std::set<std::string_view> reducers;
  std::set<std::string_view> near;
  double granted = 0;
  for (const ReducerOffer& offer : offers) {
    reducers.insert(offer.name);
    if (host_.SharesCpus(offer.contact)) near.insert(offer.name);
    granted += offer.mbps;
  }
  Cluster cluster{.nodes = size,
                  .node_mbps = std::max(1.0, 1.0 * session_->link_mbps()),
                  .reducers = static_cast<int>(reducers.size()),
                  .compression = session_->compression()};
  cluster.reducer_mbps = std::max(1.0, granted / std::max(1, cluster.reducers));
  if (!host_.discovery().OnTcp()) return cluster;
  cluster.strands = session_->strands();
  cluster.net_threads = host_.link_loops();
  // The other machines are taken to be as crowded as this one.
  if (const int sharers = session_->sharers() + static_cast<int>(near.size()); sharers > 1)
    cluster.shared_cores = 1.0 * host_.wiring().cpu_pool.cpus * (size + cluster.reducers) / sharers;
  return cluster;
}

std::vector<std::shared_ptr<StrandLoop>> Communicator::StrandLoops(int size) {
  const int wanted =
      size < 2 ? 1
      : host_.strands_given()
          ? host_.strands()
          : std::min(host_.strands(), MostStrands(size, NodeBudget::Left(host_.local_ranks())));
  std::vector<std::shared_ptr<StrandLoop>> loops = {
      std::make_shared<WorkerLoop>(worker_, /*own=*/true)};
  while (std::ssize(loops) < wanted) {
    absl::StatusOr<std::shared_ptr<transport::Worker>> worker = host_.AcquireStrandWorker();
    if (!worker.ok()) {
      base::LogWarning(absl::StrCat("going on with fewer strands: ", worker.status().message()));
      break;
    }
    loops.push_back(std::make_shared<WorkerLoop>(*std::move(worker), /*own=*/false));
  }
  return loops;
}

ReducerNews Communicator::Lease(const JoinOptions& options, int senders, int strands) {
  absl::StatusOr<std::shared_ptr<void>> leasing =
      options.lease(senders, strands, [this](ReducerNews news) { news_.Put(std::move(news)); });
  if (!leasing.ok()) {
    return {
        .refusals = {{metrics::FallbackReason::kAbsent, std::string(leasing.status().message())}}};
  }
  leasing_ = *std::move(leasing);
  return news_.Await(std::min(kLeaseWait, options.lease_timeout));
}

absl::Status Communicator::Run(const Signature& signature, const void* in, void* out) {
  transport::Loop& loop = worker_->loop();
  const Range whole = Whole(signature, in, out);
  const std::scoped_lock lock(loop);
  if (loop.MaySpin()) {
    const auto step_aside = [&loop] { loop.StepAside(); };
    Patience patience{transport::Loop::kSpinBeforeYield};
    if (loop.crowded()) patience = {transport::Loop::kCrowdedSpin, step_aside};
    if (const auto now = session_->TryShortcut(signature, whole, patience)) {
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

absl::Status Communicator::Exchange(std::span<const Transfer> transfers, Request& request,
                                    bool waits) {
  const std::scoped_lock lock(worker_->loop());
  absl::Status status = session_->Exchange(transfers, request);
  if (!waits || request.done()) worker_->loop().Kick();
  return status;
}

void Communicator::ObservePairs(metrics::GroupObserver& observer) {
  const std::scoped_lock lock(worker_->loop());
  session_->ObservePairs(observer);
}

void Communicator::WaitUntil(const Request& request, Nanos deadline) {
  if (request.done()) return;
  const std::scoped_lock lock(worker_->loop());
  worker_->loop().Drive([&] { return request.done(); }, deadline);
}

uint32_t Communicator::GrantedMbps() const {
  const std::scoped_lock lock(worker_->loop());
  return session_->GrantedMbps();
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
  std::vector<std::string> lines = session_->Lanes();
  if (session_->two_levels())
    lines.push_back(
        absl::StrCat("two levels: each of ", session_->senders(), " hosts sends one copy"));
  if (session_->strands() > 1)
    lines.push_back(
        absl::StrCat(session_->strands(), " strands, each with a lane on every device"));
  return lines;
}

bool Communicator::OnOneHost() const {
  const std::scoped_lock lock(worker_->loop());
  return session_->one_host();
}

int Communicator::strands() const {
  const std::scoped_lock lock(worker_->loop());
  return session_->strands();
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
