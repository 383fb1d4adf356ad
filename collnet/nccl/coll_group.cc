#include "collnet/nccl/coll_group.h"

#include <algorithm>
#include <climits>
#include <cstring>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "collnet/nccl/abi.h"
#include "collnet/nccl/group_id.h"
#include "metrics/log.h"
#include "transport/os/status.h"

namespace weft::nccl {
namespace {

constexpr Nanos kLeaseWait = 5 * kSecond;

}  // namespace

CollGroup::CollGroup(Runtime& runtime, std::shared_ptr<Monitor> monitor, int device, void* handle)
    : runtime_(runtime), monitor_(std::move(monitor)), device_(device) {
  // If listening fails the handle stays blank, which fails the other nodes too.
  std::memset(handle, 0, kHandleBytes);
  collnet::CommunicatorOptions options = collnet::ToCommunicatorOptions(runtime_.settings());
  options.device = runtime_.devices()[device].index;
  auto communicator = collnet::Communicator::Listen(runtime_.host(), options);
  status_ = communicator.status();
  if (!status_.ok()) return;
  communicator_ = *std::move(communicator);
  std::ranges::copy(communicator_->contact().handle, static_cast<char*>(handle));
}

CollGroup::~CollGroup() {
  // These two call the communicator, which uses the calls.
  on_abort_.reset();
  if (communicator_ != nullptr) communicator_->Close();
  lease_.reset();
  communicator_.reset();
}

void CollGroup::Connect(std::span<void* const> handles, int rank) {
  size_ = static_cast<int>(handles.size());
  if (status_.ok()) {
    const collnet::Settings& settings = runtime_.settings();
    collnet::GroupOptions options{
        .rank = rank,
        .require_reducers = settings.reducers == collnet::ReducerUse::kRequire,
        .connect_timeout = settings.peer_timeout};
    for (const void* handle : handles) {
      options.members.push_back({std::string(static_cast<const char*>(handle), kHandleBytes)});
    }
    const uint64_t id = GroupId(options.members);
    recorder_ = runtime_.agent().page().OpenGroup(
        {.id = id, .name = "CollNet", .role = metrics::Role::kProxy, .rank = rank, .size = size_});
    options.observer = recorder_.get();
    if (rank == 0) options.reducers = LeaseReducers(id);
    on_abort_ =
        runtime_.agent().OnAbort([this](std::string_view reason) { communicator_->Abort(reason); });
    status_ = communicator_->Connect(std::move(options));
  }
  if (!status_.ok()) {
    metrics::LogError(absl::StrCat("CollNet did not connect, so its first collective will fail: ",
                                   status_.message()));
  }
  if (!status_.ok() || !communicator_->WantsReducers()) lease_.reset();
  if (lease_ == nullptr) return;
  lease_->Follow(
      [this](collnet::ReducerNews news) { communicator_->OfferReducers(std::move(news)); });
}

// Each group of a communicator has a lease of its own, for the link of its own device.
collnet::ReducerNews CollGroup::LeaseReducers(uint64_t id) {
  const collnet::Settings& settings = runtime_.settings();
  if (settings.reducers == collnet::ReducerUse::kOff || !collnet::GainsFromReducers(size_))
    return {};
  lease_ = runtime_.agent().LeaseReducers(
      {.group_id = id, .ranks = size_, .mbps = runtime_.devices()[device_].mbps});
  // The other nodes' time is running. Reducers that come later are taken up then.
  return lease_->Await(std::min(kLeaseWait, settings.peer_timeout / 2));
}

absl::Status CollGroup::Explain(const absl::Status& status) {
  if (absl::IsInvalidArgument(status)) return status;
  const absl::Status explained(
      status.code(), absl::StrCat("in CollNet, where ranks are node numbers: ", status.message()));
  // The group's own recorder has counted it.
  monitor_->Stop();
  return explained;
}

CollGroup::Memory* CollGroup::Register(Memory memory) {
  const std::scoped_lock lock(mutex_);
  return &registered_.emplace_back(memory);
}

void CollGroup::Deregister(const Memory* memory) {
  const std::scoped_lock lock(mutex_);
  const auto holds = [&](const std::byte* pointer) {
    return std::greater_equal()(pointer, memory->data()) &&
           std::less()(pointer, memory->data() + memory->size());
  };
  const auto uses = [&](const Call& call) {
    return !call.done() && (holds(call.whole.data()) || holds(call.other));
  };
  if (std::ranges::any_of(calls_, uses)) communicator_->Abort("NCCL gave up on the communicator");
  registered_.remove_if([&](const Memory& other) { return &other == memory; });
}

absl::StatusOr<CollGroup::Call*> CollGroup::Post(Memory whole, const void* other, auto start) {
  if (!status_.ok()) return Explain(status_);
  const std::scoped_lock lock(mutex_);
  if (free_.empty()) free_.push_back(&calls_.emplace_back(Call{*this}));
  Call& call = *free_.back();
  call.pieces = 0;
  call.whole = whole;
  call.other = static_cast<const std::byte*>(other);
  if (const absl::Status status = start(call); !status.ok()) {
    // Half a window cannot be taken back.
    if (call.pieces > 0) communicator_->Abort(status.message());
    return Explain(status);
  }
  free_.pop_back();
  return &call;
}

absl::Status CollGroup::Start(Call& call, const Signature& signature, const void* in, void* out) {
  if (call.pieces == call.requests.size()) call.requests.emplace_back();
  WEFT_RETURN_IF_ERROR(communicator_->Start(signature, in, out, call.requests[call.pieces]));
  ++call.pieces;
  return absl::OkStatus();
}

absl::StatusOr<CollGroup::Call*> CollGroup::Allreduce(const void* in, void* out, size_t count,
                                                      DataType type, ReduceOp op) {
  const Signature signature{.kind = Kind::kAllreduce, .type = type, .op = op, .count = count};
  return Post({static_cast<const std::byte*>(in), signature.bytes()}, out,
              [&](Call& call) { return Start(call, signature, in, out); });
}

absl::StatusOr<CollGroup::Call*> CollGroup::RunWindow(Signature signature, const Window& window,
                                                      void* whole, void* mine) {
  if (!window.Fits(size_, SizeOf(signature.type))) {
    return absl::InvalidArgumentError(
        absl::StrCat("a window of ", window.bytes, " bytes at ", window.offset, " does not fit ",
                     size_, " slices of ", window.slice, " bytes of ", Name(signature.type)));
  }
  return Post({static_cast<const std::byte*>(whole), window.bytes}, mine, [&](Call& call) {
    absl::Status status;
    ForEachPiece(window, size_, [&](const Piece& piece) {
      if (!status.ok()) return;
      signature.root = piece.root;
      signature.count = piece.bytes / SizeOf(signature.type);
      // Only a piece's root touches `mine`, and a rank is the root of one piece at most.
      std::byte* part = static_cast<std::byte*>(whole) + piece.start;
      status = signature.kind == Kind::kAllgather ? Start(call, signature, mine, part)
                                                  : Start(call, signature, part, mine);
    });
    return status;
  });
}

absl::StatusOr<bool> CollGroup::Test(Call& call, int* bytes) {
  if (!call.done()) return false;
  CollGroup& group = call.group;
  // Errors stick, so the last piece speaks for all.
  const absl::Status status =
      call.pieces == 0 ? absl::OkStatus() : call.requests[call.pieces - 1].status();
  if (!status.ok()) return group.Explain(status);
  group.monitor_->Advanced();
  if (bytes != nullptr) *bytes = static_cast<int>(std::min<size_t>(call.whole.size(), INT_MAX));
  const std::scoped_lock lock(group.mutex_);
  group.free_.push_back(&call);
  return true;
}

}  // namespace weft::nccl
