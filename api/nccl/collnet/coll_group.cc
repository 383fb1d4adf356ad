#include "api/nccl/collnet/coll_group.h"

#include <algorithm>
#include <climits>
#include <cstring>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "api/nccl/abi.h"
#include "api/nccl/collnet/group_id.h"
#include "base/log.h"
#include "base/shape.h"
#include "base/status.h"
#include "collnet/link_probe.h"

namespace weft::nccl {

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
  // The agent calls the communicator, which uses the calls.
  on_failure_.reset();
  communicator_.reset();
}

void CollGroup::Connect(std::span<void* const> handles, int rank) {
  size_ = static_cast<int>(handles.size());
  rank_ = rank;
  if (status_.ok()) status_ = Join(handles, rank);
  if (status_.ok() && (collnet::GainsFromReducers(size_) || (int8() && size_ > 1)))
    status_ = Survey(rank);
  if (status_.ok()) return;
  base::LogError(absl::StrCat("CollNet did not connect, so its first collective will fail: ",
                              status_.message()));
}

absl::Status CollGroup::Join(std::span<void* const> handles, int rank) {
  std::vector<transport::Contact> members;
  for (const void* handle : handles)
    members.push_back({std::string(static_cast<const char*>(handle), kHandleBytes)});
  const uint64_t id = GroupId(members);
  agent::Agent& agent = runtime_.agent();
  recorder_ = agent.page().OpenGroup(
      {.id = id, .name = "CollNet", .role = metrics::Role::kProxy, .rank = rank, .size = size_});
  on_failure_ = monitor_->OnOutsideFailure(
      [this](const absl::Status& cause) { communicator_->Abort(cause.message()); });
  // The node's groups on one device share a reducer as they share the link.
  const auto lease = [&](int /*senders*/, int strands, collnet::NewsHandler handler) {
    return agent.LeaseReducers(
        {id, size_, runtime_.host().mbps() != 0 ? runtime_.devices()[device_].mbps : 0,
         transport::kWireVersions, strands, absl::StrCat(runtime_.devices()[device_].index)},
        std::move(handler));
  };
  return communicator_->Join({.rank = rank,
                              .members = std::move(members),
                              .reducers = runtime_.settings().reducers,
                              .lease = lease,
                              .observer = recorder_.get(),
                              .compression = runtime_.settings().compression});
}

absl::Status CollGroup::Survey(int rank) {
  // A user who names the algorithm, or requires reducers, has made the choice.
  const collnet::Settings& settings = runtime_.settings();
  const bool chooses = rank == 0 && settings.collnet == collnet::CollNetUse::kAuto &&
                       settings.nccl_algo.empty() &&
                       settings.reducers != collnet::ReducerUse::kRequire;
  collnet::Cluster cluster = communicator_->cluster();
  // With one strand the ring has one thread too, and the link's speed decides nothing.
  if (communicator_->strands() > 1) {
    const bool unknown = runtime_.host().mbps() == 0;
    WEFT_ASSIGN_OR_RETURN(const double mbps,
                          collnet::ProbeLink(*communicator_, rank, size_, chooses && unknown));
    // Reducers have their shares by the ratio of the reported speeds.
    if (mbps > 0) cluster.reducer_mbps *= mbps / std::exchange(cluster.node_mbps, mbps);
  }
  const std::scoped_lock lock(mutex_);
  if (chooses) cluster_ = cluster;
  return absl::OkStatus();
}

std::optional<CollGroup::Prospect> CollGroup::prospect() {
  const std::scoped_lock lock(mutex_);
  if (!cluster_.has_value() || registered_.empty()) return std::nullopt;
  // The node's other groups have leased since this one did, and may have taken part of its grants.
  collnet::Cluster cluster = *cluster_;
  const collnet::Cluster& joined = communicator_->cluster();
  if (joined.reducers > 0) {
    cluster.reducer_mbps *=
        std::max(1U, communicator_->GrantedMbps()) / (joined.reducer_mbps * joined.reducers);
  }
  return Prospect{cluster, registered_.front().size()};
}

absl::Status CollGroup::Explain(const absl::Status& status) {
  if (absl::IsInvalidArgument(status)) return status;
  const absl::Status explained(
      status.code(), absl::StrCat("in CollNet, where ranks are node numbers: ", status.message()));
  // The group's own recorder has counted it.
  monitor_->Echo(explained);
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
  call.parts = 0;
  call.to_clear.clear();
  call.whole = whole;
  call.other = static_cast<const std::byte*>(other);
  if (const absl::Status status = start(call); !status.ok()) {
    // Half an extent cannot be taken back.
    if (call.parts > 0) communicator_->Abort(status.message());
    return Explain(status);
  }
  free_.pop_back();
  return &call;
}

absl::Status CollGroup::Start(Call& call, const Signature& signature, const void* in, void* out) {
  if (call.parts == call.requests.size()) call.requests.emplace_back();
  WEFT_RETURN_IF_ERROR(communicator_->Start(signature, in, out, call.requests[call.parts]));
  ++call.parts;
  if (int8() && in != out && (ShapeOf(signature.kind).reduces() || signature.root == rank_))
    call.to_clear.emplace_back(static_cast<std::byte*>(const_cast<void*>(in)), signature.bytes());
  return absl::OkStatus();
}

absl::StatusOr<CollGroup::Call*> CollGroup::Allreduce(const void* in, void* out, size_t count,
                                                      DataType type, ReduceOp op) {
  const Signature signature{.kind = Kind::kAllreduce, .type = type, .op = op, .count = count};
  return Post({static_cast<const std::byte*>(in), signature.bytes()}, out,
              [&](Call& call) { return Start(call, signature, in, out); });
}

absl::StatusOr<CollGroup::Call*> CollGroup::RunExtent(Signature signature, const Extent& extent,
                                                      void* whole, void* mine) {
  if (!extent.Fits(size_, SizeOf(signature.type))) {
    return absl::InvalidArgumentError(
        absl::StrCat("an extent of ", extent.bytes, " bytes at ", extent.offset, " does not fit ",
                     size_, " slices of ", extent.slice, " bytes of ", Name(signature.type)));
  }
  return Post({static_cast<const std::byte*>(whole), extent.bytes}, mine, [&](Call& call) {
    absl::Status status;
    ForEachPart(extent, size_, [&](const ExtentPart& part) {
      if (!status.ok()) return;
      signature.root = part.root;
      signature.count = part.bytes / SizeOf(signature.type);
      // Only a part's root touches `mine`, and a rank is the root of one part at most.
      std::byte* data = static_cast<std::byte*>(whole) + part.start;
      status = ShapeOf(signature.kind).sliced_out() ? Start(call, signature, mine, data)
                                                    : Start(call, signature, data, mine);
    });
    return status;
  });
}

absl::StatusOr<bool> CollGroup::Test(Call& call, int* bytes) {
  if (!call.done()) return false;
  CollGroup& group = call.group;
  // Errors stick, so the last part speaks for all.
  const absl::Status status =
      call.parts == 0 ? absl::OkStatus() : call.requests[call.parts - 1].status();
  if (!status.ok()) return group.Explain(status);
  for (const std::span<std::byte> area : call.to_clear) std::ranges::fill(area, std::byte{0});
  group.monitor_->Advanced();
  if (bytes != nullptr) *bytes = static_cast<int>(std::min<size_t>(call.whole.size(), INT_MAX));
  const std::scoped_lock lock(group.mutex_);
  group.free_.push_back(&call);
  return true;
}

}  // namespace weft::nccl
