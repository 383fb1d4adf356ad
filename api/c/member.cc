#include "api/c/member.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "api/c/config.h"
#include "api/c/sidecar_plane.h"
#include "base/shape.h"
#include "control/client/local_plane.h"

namespace weft::api {

Member::~Member() {
  if (plane_ == nullptr) return;
  if (cuda::Streamer* streamer = streamer_; streamer != nullptr && streamer->Busy()) {
    plane_->Abort("it left with collectives unfinished");
  }
  process_->Forget(plane_.get());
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
  process_->Track(plane_.get());
  on_abort_ = agent_->OnAbort([this](std::string_view reason) { plane_->Abort(reason); });
  WEFT_ASSIGN_OR_RETURN(group_id_, plane_->Meet());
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
  const control::PlaneOptions options{options_, settings.mapped_lanes, settings.peer_timeout,
                                      settings.reducers, compression_};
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
  const bool on_gpu = cuda::IsDevicePointer(out);
  const bool reads_in = SlicesOf(signature, rank(), size()).in > 0;
  if (reads_in && in != out && cuda::IsDevicePointer(in) != on_gpu) {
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
                           collnet::Request& request) {
  WEFT_ASSIGN_OR_RETURN(const bool on_gpu, OnGpu(signature, in, out));
  if (on_gpu)
    return absl::InvalidArgumentError("the buffers are on a GPU; use weft_allreduce_stream");
  WEFT_RETURN_IF_ERROR(AwaitStreams());
  return plane_->Start(signature, in, out, request);
}

absl::Status Member::Enqueue(const Signature& signature, const void* in, void* out, void* stream) {
  WEFT_RETURN_IF_ERROR(cuda::CheckGpu());
  WEFT_ASSIGN_OR_RETURN(const bool on_gpu, OnGpu(signature, in, out));
  if (!on_gpu && signature.count > 0) {
    return absl::InvalidArgumentError("the buffers are not on a GPU; use the call without _stream");
  }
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
  if (!gpu_heap_.Owns(pointer)) return plane_->Free(pointer);
  return gpu_heap_.Free(pointer);
}

}  // namespace weft::api
