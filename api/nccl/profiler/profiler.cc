#include "api/nccl/profiler/profiler.h"

#include <algorithm>
#include <array>
#include <bit>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"

namespace weft::nccl {
namespace {

using metrics::Op;
using metrics::Route;

// A call's handle is a number, not a pointer, so a channel that names a call long gone is harmless.
// The lowest bit tells it from a channel's handle, and the next one gives the series.
constexpr uintptr_t kCallBit = 1;
constexpr uintptr_t kTransferBit = 2;
constexpr int kSequenceShift = 2;

Op ToOp(std::string_view function) {
  constexpr auto kOps = std::to_array<std::pair<std::string_view, Op>>({
      {"AllReduce", Op::kAllreduce},
      {"AllGather", Op::kAllgather},
      {"ReduceScatter", Op::kReduceScatter},
      {"Broadcast", Op::kBroadcast},
      {"Reduce", Op::kReduce},
      {"Send", Op::kSend},
      {"Recv", Op::kReceive},
  });
  for (const auto& [name, op] : kOps) {
    if (name == function) return op;
  }
  return Op::kOther;
}

DataType ToType(std::string_view type) {
  constexpr std::array<std::string_view, kDataTypes> kNames = {
      "ncclInt8",    "ncclUint8",    "ncclInt32",      "ncclUint32",
      "ncclInt64",   "ncclUint64",   "ncclFloat16",    "ncclFloat32",
      "ncclFloat64", "ncclBfloat16", "ncclFloat8e4m3", "ncclFloat8e5m2"};
  const auto* found = std::ranges::find(kNames, type);
  // NCCL 2.28 has no name for this one.
  return found == kNames.end() ? DataType::kUint8 : static_cast<DataType>(found - kNames.begin());
}

}  // namespace

Profiler::Profiler(metrics::PageWriter& page, std::shared_ptr<Monitor> monitor,
                   const metrics::GroupIdentity& communicator, int nodes, int version)
    : page_(page),
      monitor_(std::move(monitor)),
      name_(communicator.name.empty() ? absl::StrCat("nccl-", absl::Hex(communicator.id))
                                      : communicator.name),
      nodes_(nodes),
      version_(version),
      identity_(communicator) {
  identity_.name = name_;
  identity_.role = metrics::Role::kDevice;
  collectives_.recorder = &monitor_->Open(identity_);
  // The rank may have no connection to fail, and then the tuner reports what this records.
  on_failure_ = monitor_->OnOutsideFailure([](const absl::Status&) {});
}

Profiler::~Profiler() {
  for (const Series* series : {&collectives_, &transfers_}) {
    for (const Call& call : series->open) {
      if (call.finished) continue;
      monitor_->Abandoned().IgnoreError();
      series->recorder->Finished(call.sequence, call.route, /*ok=*/false, base::Now());
    }
  }
}

void* Profiler::GroupHandle() { return std::bit_cast<void*>(kCallBit); }

void* Profiler::Start(const Event& event) {
  switch (event.kind) {
    case kGroupEvent:
      return version_ < 5 ? GroupHandle() : nullptr;
    case kCollectiveEvent:
      return EnterCollective(event.collective);
    case kPointToPointEvent:
      return EnterTransfer(event.point_to_point);
    case kCollectiveCallEvent:
      NoteBroadcast(event.collective_call);
      return nullptr;
    case kKernelChannelEvent:
      if (version_ < 5) monitor_->MarkProgressThread();
      return StartChannel(event.parent);
    default:
      return nullptr;
  }
}

void Profiler::Stop(void* handle) {
  if ((std::bit_cast<uintptr_t>(handle) & kCallBit) != 0) return;
  Call& call = *static_cast<Call*>(handle);
  call.profiler.StopChannel(call);
}

void* Profiler::EnterCollective(const CollectiveEvent& event) {
  const Op op = ToOp(event.function);
  if (op == Op::kBroadcast && version_ >= 6) return nullptr;
  const bool rooted = op == Op::kBroadcast || op == Op::kReduce;
  const std::string_view algorithm = event.algorithm;
  const bool collnet = algorithm.starts_with("COLLNET") || (algorithm == "NVLS" && nodes_ > 1);
  const std::scoped_lock lock(mutex_);
  return Enter(
      collectives_,
      {op, ToType(event.type), metrics::kUnknownReduce, rooted ? event.root : kNoRoot, event.count},
      collnet ? Route::kCollNet : Route::kNccl,
      version_ < 4 ? 1 : std::max<int>(event.channels, 1));
}

// From 2.29 a broadcast has no event but its call's. Those come on another thread than the
// collectives' may, in no fixed order with them, so broadcasts are numbered apart. With nothing to
// say when one ends, it is finished at once: verdicts take a call as unfinished all the same while
// a member has yet to enter it.
void Profiler::NoteBroadcast(const CollectiveCallEvent& event) {
  if (version_ < 6 || event.captured || ToOp(event.function) != Op::kBroadcast) return;
  const std::scoped_lock lock(mutex_);
  if (broadcast_recorder_ == nullptr) {
    const std::string name = name_ + " broadcasts";
    metrics::GroupIdentity identity = identity_;
    identity.id = ~identity.id;
    identity.name = name;
    broadcast_recorder_ = page_.OpenGroup(identity);
  }
  // In bytes, as NCCL has them: ranks may pass different types.
  const metrics::Call call = {Op::kBroadcast, DataType::kInt8, metrics::kUnknownReduce, event.root,
                              event.count * SizeOf(ToType(event.type))};
  const Nanos now = base::Now();
  broadcast_recorder_->Entered(broadcasts_, call, now);
  broadcast_recorder_->Started(broadcasts_, now);
  broadcast_recorder_->Finished(broadcasts_++, Route::kNccl, /*ok=*/true, now);
}

void* Profiler::EnterTransfer(const PointToPointEvent& event) {
  // A copy to oneself has no kernel events.
  if (event.peer == identity_.rank) return nullptr;
  const std::scoped_lock lock(mutex_);
  if (transfer_recorder_ == nullptr) {
    metrics::GroupIdentity identity = identity_;
    identity.role = metrics::Role::kPointToPoint;
    transfer_recorder_ = page_.OpenGroup(identity);
    transfers_.recorder = transfer_recorder_.get();
  }
  // A channel whose part of the message is empty has no events either.
  return Enter(
      transfers_,
      {ToOp(event.function), ToType(event.type), metrics::kUnknownReduce, event.peer, event.count},
      Route::kNccl, /*channels=*/1);
}

void* Profiler::Enter(Series& series, const metrics::Call& call, Route route, int channels) {
  const uint64_t sequence = series.entered;
  series.open.push_back({*this, series, sequence, route, channels});
  ++series.entered;
  series.recorder->Entered(sequence, call, base::Now());
  return std::bit_cast<void*>(sequence << kSequenceShift | kCallBit |
                              (&series == &transfers_ ? kTransferBit : 0));
}

Profiler::Call* Profiler::StartChannel(const void* parent) {
  const auto bits = std::bit_cast<uintptr_t>(parent);
  if ((bits & kCallBit) == 0) return nullptr;
  const std::scoped_lock lock(mutex_);
  Series& series = (bits & kTransferBit) != 0 ? transfers_ : collectives_;
  const uint64_t index = (bits >> kSequenceShift) - (series.entered - series.open.size());
  if (index >= series.open.size() || series.open[index].finished) return nullptr;
  Call& call = series.open[index];
  --call.awaited;
  call.started = true;
  if (call.running++ == 0) series.recorder->Started(call.sequence, base::Now());
  return &call;
}

void Profiler::Finish(Call& call) const {
  call.finished = true;
  call.series.recorder->Finished(call.sequence, call.route, !monitor_->stopped(), base::Now());
}

void Profiler::StopChannel(Call& call) {
  const std::scoped_lock lock(mutex_);
  if (--call.running > 0 || call.awaited > 0) return;
  Series& series = call.series;
  // Some kernels have no events. Collectives run in order, so earlier ones of those are over.
  for (Call& earlier : collectives_.open) {
    if (&series != &collectives_ || &earlier == &call) break;
    if (!earlier.started && !earlier.finished) Finish(earlier);
  }
  Finish(call);
  while (!series.open.empty() && series.open.front().finished) series.open.pop_front();
}

}  // namespace weft::nccl
