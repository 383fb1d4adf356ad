#include "api/c/member.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "api/c/config.h"
#include "api/c/sidecar_plane.h"
#include "base/shape.h"
#include "collnet/agent/conventions.h"
#include "control/client/local_plane.h"

namespace weft::api {
namespace {

constexpr Signature kAlltoallv{.kind = Kind::kAlltoallv};

bool IsAlltoallv(std::span<const collnet::Transfer> transfers) {
  return transfers[0].tag == collnet::Transfer::kAlltoallvTag;
}

bool AllOnGpu(std::span<const collnet::Transfer> transfers) {
  return std::ranges::all_of(transfers, [](const collnet::Transfer& transfer) {
    return transfer.signature.count == 0 || cuda::IsDevicePointer(transfer.data);
  });
}

absl::Status NotOnGpu() {
  return absl::InvalidArgumentError("the buffers are not on a GPU; use the call without _stream");
}

}  // namespace

Member::~Member() {
  if (plane_ == nullptr) return;
  if (StreamsBusy()) plane_->Abort("it left with collectives unfinished");
  AwaitSends();
  if (cuda::Streamer* streamer = streamer_) streamer->Detach();
  process_->Forget(plane_.get());
}

bool Member::StreamsBusy() const {
  cuda::Streamer* streamer = streamer_;
  return streamer != nullptr && streamer->Busy();
}

// The caller cannot tell that these are unfinished.
void Member::AwaitSends() const {
  if (cuda::Streamer* streamer = streamer_)
    streamer->AwaitSends(collnet::ProcessSettings()->peer_timeout);
}

absl::Status Member::Join(const weft_config* config) {
  const absl::StatusOr<collnet::Settings>& settings = collnet::ProcessSettings();
  WEFT_RETURN_IF_ERROR(settings.status());
  WEFT_ASSIGN_OR_RETURN(options_, ResolveConfig(config, *settings));
  WEFT_ASSIGN_OR_RETURN(compression_, ResolveCompression(config, *settings));
  WEFT_ASSIGN_OR_RETURN(process_, ProcessState::Get());
  const bool unnamed = options_.name.empty();
  const int index = process_->unnamed.load();
  if (unnamed) options_.name = absl::StrCat("#", index);

  WEFT_RETURN_IF_ERROR(OpenPlane(*settings));
  process_->Track(plane_.get(), [this] { AwaitSends(); });
  on_abort_ = agent_->OnAbort([this](std::string_view reason) { plane_->Abort(reason); });
  const absl::StatusOr<uint64_t> met = plane_->Meet();
  if (!met.ok()) {
    // Or the process would seem to have finished its work when it exits. Of the kinds, only a
    // lost peer makes release 1's coordinator blame nobody.
    agent_->page()
        .OpenGroup(
            {.id = agent::kUnmetGroup, .name = options_.name, .rank = rank(), .size = size()})
        ->NoteFailure(absl::IsAborted(met.status()) ? metrics::ErrorKind::kAborted
                                                    : metrics::ErrorKind::kPeerLost,
                      /*culprit=*/-1, met.status().message());
    return met.status();
  }
  group_id_ = *met;
  // Only a meeting uses up a number, so that a rank that tries again stays in step with the rest.
  if (unnamed && size() > 1) process_->unnamed.store(index + 1);

  recorder_ = agent_->page().OpenGroup(
      {.id = group_id_, .name = options_.name, .rank = rank(), .size = size()});
  WEFT_ASSIGN_OR_RETURN(const control::DataPlane::Connected connected, plane_->Connect(*recorder_));
  one_host_ = connected.one_host;
  agent_->Update([&](agent::Identity& identity) { identity.AddLanes(connected.lanes); });
  return absl::OkStatus();
}

absl::Status Member::OpenPlane(const collnet::Settings& settings) {
  const auto relay_lease = [this](const agent::LeaseRequest& request,
                                  collnet::NewsHandler handler) {
    return agent_->LeaseReducers(request, std::move(handler));
  };
  const control::PlaneOptions options{
      options_,          settings.mapped_lanes, settings.peer_timeout,
      settings.reducers, compression_,          relay_lease};
  if (!settings.sidecar_progress) {
    WEFT_ASSIGN_OR_RETURN(transport::Host* const host, process_->GetHost());
    WEFT_ASSIGN_OR_RETURN(agent_, process_->GetAgent(options_));
    WEFT_ASSIGN_OR_RETURN(plane_, control::LocalPlane::Create(*host, options));
    return absl::OkStatus();
  }
  WEFT_ASSIGN_OR_RETURN(transport::Loop* const loop, process_->GetLoop());
  WEFT_ASSIGN_OR_RETURN(agent_, process_->GetAgent(options_));
  if (!agent_->page_memfd().valid()) {
    return absl::ResourceExhaustedError(
        "WEFT_PROGRESS=sidecar needs shared memory; allow memfd_create and raise `ulimit -f`, or "
        "unset WEFT_PROGRESS");
  }
  // A sidecar that has died cannot release the kernels that wait for it.
  const auto release_kernels = [this] {
    if (cuda::Streamer* streamer = streamer_) streamer->Stop();
  };
  WEFT_ASSIGN_OR_RETURN(plane_,
                        SidecarPlane::Create(options, {&settings, agent_, loop, release_kernels}));
  return absl::OkStatus();
}

absl::StatusOr<bool> Member::OnGpu(const Signature& signature, const void* in, void* out) const {
  if (signature.count == 0 || !cuda::DriverPresent()) return false;
  const Slices slices = SlicesOf(signature, rank(), size());
  const bool on_gpu = cuda::IsDevicePointer(slices.out > 0 ? out : in);
  if (slices.in > 0 && slices.out > 0 && in != out && cuda::IsDevicePointer(in) != on_gpu) {
    return absl::InvalidArgumentError(
        "one of in and out is on a GPU and the other is not; put both in one place");
  }
  return on_gpu;
}

absl::Status Member::AwaitStreams() {
  cuda::Streamer* streamer = streamer_;
  return streamer != nullptr ? streamer->Await() : absl::OkStatus();
}

absl::Status Member::RunAnywhere(const Signature& signature, const void* in, void* out) {
  WEFT_ASSIGN_OR_RETURN(const bool on_gpu, OnGpu(signature, in, out));
  if (on_gpu) {
    WEFT_RETURN_IF_ERROR(Enqueue(signature, in, out, /*stream=*/nullptr));
    return AwaitStreams();
  }
  WEFT_RETURN_IF_ERROR(AwaitStreams());
  return plane_->Run(signature, in, out);
}

absl::Status Member::Start(const Signature& signature, const void* in, void* out,
                           Operation& operation) {
  WEFT_ASSIGN_OR_RETURN(const bool on_gpu, OnGpu(signature, in, out));
  // An empty call goes the way of those before it, so that it need not wait for them.
  if (on_gpu || (signature.count == 0 && StreamsBusy()))
    return StartOnGpu(signature, in, out, {}, operation);
  WEFT_RETURN_IF_ERROR(AwaitStreams());
  return operation.Start(*plane_, signature, in, out);
}

absl::Status Member::StartOnGpu(const Signature& signature, const void* in, void* out,
                                std::span<const collnet::Transfer> transfers,
                                Operation& operation) {
  WEFT_RETURN_IF_ERROR(cuda::CheckGpu());
  WEFT_RETURN_IF_ERROR(plane_->CheckKnown(signature.kind));
  WEFT_ASSIGN_OR_RETURN(cuda::Streamer* const streamer, Streamer());
  WEFT_ASSIGN_OR_RETURN(auto mark, streamer->Start(signature, in, out, transfers));
  operation.Follow(std::move(mark));
  return absl::OkStatus();
}

void Member::ObservePairs() {
  std::call_once(pairs_observed_, [this] {
    pairs_ = agent_->page().OpenGroup(
        {group_id_, options_.name, metrics::Role::kPointToPoint, rank(), size()});
    plane_->ObservePairs(*pairs_);
  });
}

absl::Status Member::Exchange(std::span<collnet::Transfer> transfers, Operation& operation,
                              bool waits) {
  ObservePairs();
  if (!IsAlltoallv(transfers)) return operation.Exchange(*plane_, transfers, waits);
  if (StreamsBusy() && AllOnGpu(transfers))
    return StartOnGpu(kAlltoallv, nullptr, nullptr, transfers, operation);
  const std::scoped_lock lock(alltoallv_mutex_);
  WEFT_RETURN_IF_ERROR(AwaitStreams());
  if (absl::Status status = operation.Exchange(*plane_, transfers, /*waits=*/false); !status.ok()) {
    plane_->Abort(status.message());  // The other ranks have made this call.
    return status;
  }
  // The group has failed then, which ends the transfers too.
  if (absl::Status status = operation.Start(*plane_, kAlltoallv, nullptr, nullptr); !status.ok())
    operation.Finish(std::move(status));
  return absl::OkStatus();
}

absl::Status Member::Run(std::span<collnet::Transfer> transfers) {
  Operation operation;
  WEFT_RETURN_IF_ERROR(Exchange(transfers, operation, /*waits=*/true));
  return *operation.WaitUntil(*plane_, transport::Loop::kNever);
}

absl::Status Member::Enqueue(std::span<collnet::Transfer> transfers, void* stream) {
  WEFT_RETURN_IF_ERROR(cuda::CheckGpu());
  if (!AllOnGpu(transfers)) return NotOnGpu();
  WEFT_RETURN_IF_ERROR(
      plane_->CheckKnown(IsAlltoallv(transfers) ? Kind::kAlltoallv : transfers[0].signature.kind));
  ObservePairs();
  WEFT_ASSIGN_OR_RETURN(cuda::Streamer* const streamer, Streamer());
  return streamer->Exchange(IsAlltoallv(transfers) ? std::optional(kAlltoallv) : std::nullopt,
                            transfers, stream);
}

absl::Status Member::Enqueue(const Signature& signature, const void* in, void* out, void* stream) {
  WEFT_RETURN_IF_ERROR(cuda::CheckGpu());
  WEFT_ASSIGN_OR_RETURN(const bool on_gpu, OnGpu(signature, in, out));
  if (!on_gpu && signature.count > 0) return NotOnGpu();
  WEFT_RETURN_IF_ERROR(plane_->CheckKnown(signature.kind));
  WEFT_ASSIGN_OR_RETURN(cuda::Streamer* const streamer, Streamer());
  return streamer->Enqueue(signature, in, out, stream);
}

absl::StatusOr<cuda::Streamer*> Member::Streamer() {
  const std::scoped_lock lock(streamer_mutex_);
  if (owned_streamer_ != nullptr) return owned_streamer_.get();
  WEFT_RETURN_IF_ERROR(plane_->status());
  gpu_steps_ = agent_->page().OpenGroup(
      {group_id_ + 1, options_.name, metrics::Role::kProxy, rank(), size()});
  const auto create = [&]() -> absl::StatusOr<std::unique_ptr<cuda::Streamer>> {
    WEFT_ASSIGN_OR_RETURN(base::Fd fifo, plane_->OpenGpuFifo(*gpu_steps_));
    return cuda::Streamer::Create(
        std::move(fifo),
        {.rank = rank(),
         .ranks = size(),
         // CUDA IPC has no int8, and the bits must not depend on where ranks run.
         .one_host = one_host_ && compression_ != collnet::Compression::kInt8,
         .protocol = collnet::ProcessSettings()->protocol,
         .run_on_host = [this](const Signature& call, const void* in,
                               void* out) { return plane_->Run(call, in, out); },
         .exchange =
             [this](std::span<const collnet::Transfer> transfers, collnet::Request& request) {
               return plane_->Exchange(transfers, request, /*waits=*/false);
             },
         .status = [this] { return plane_->status(); },
         .abort = [this](std::string_view reason) { plane_->Abort(reason); },
         .note_lane =
             [this](const std::string& line) {
               agent_->Update([&](agent::Identity& identity) { identity.AddLanes({line}); });
             }});
  };
  absl::StatusOr<std::unique_ptr<cuda::Streamer>> created = create();
  if (!created.ok()) {
    plane_->Abort(created.status().message());  // The other ranks have made this call.
    return created.status();
  }
  owned_streamer_ = *std::move(created);
  return streamer_ = owned_streamer_.get();
}

absl::Status Member::Free(void* pointer) {
  if (GpuBytesAt(pointer) == 0) return plane_->Free(pointer);
  return gpu_heap_.Free(pointer);
}

}  // namespace weft::api
