#include "collnet/cuda/streamer.h"

#include <chrono>
#include <mutex>
#include <thread>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "collnet/cuda/fifo_kernel.h"
#include "collnet/cuda/ipc_lane.h"
#include "collnet/cuda/runtime.h"
#include "collnet/cuda/stager.h"
#include "collnet/fifo/end.h"
#include "collnet/fifo/lines.h"

namespace weft::cuda {
namespace {

using Event = std::unique_ptr<CUevent_st, Releaser<cudaEventDestroy>>;

absl::StatusOr<Event> CreateEvent() {
  cudaEvent_t event = nullptr;
  WEFT_RETURN_IF_ERROR(
      Check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming | cudaEventBlockingSync),
            "creating an event"));
  return Event(event);
}

// For what CUDA cannot wait for with a deadline.
void PollUntil(Nanos deadline, auto done) {
  while (!done() && base::Now() < deadline)
    std::this_thread::sleep_for(std::chrono::microseconds(50));
}

class GpuStreamer final : public Streamer {
 public:
  GpuStreamer(fifo::End end, GroupAccess group) : end_(std::move(end)), group_(std::move(group)) {}

  ~GpuStreamer() override {
    Stop();
    // Freeing waits for every kernel, a graph's too, so it comes before the rest goes.
    position_.reset();
  }

  absl::Status Open() {
    const RelaxedCapture relaxed;
    WEFT_RETURN_IF_ERROR(Check(cudaGetDevice(&device_), "finding the current GPU"));
    WEFT_RETURN_IF_ERROR(
        Check(cudaHostRegister(end_.memory(), end_.layout().total_bytes(), cudaHostRegisterMapped),
              "registering the step FIFO"));
    registered_.reset(end_.memory());
    void* mapped = nullptr;
    WEFT_RETURN_IF_ERROR(
        Check(cudaHostGetDevicePointer(&mapped, end_.memory(), 0), "mapping the step FIFO"));
    fifo_ = static_cast<std::byte*>(mapped);
    WEFT_ASSIGN_OR_RETURN(last_call_, CreateEvent());
    cudaStream_t stream = nullptr;
    WEFT_RETURN_IF_ERROR(
        Check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "creating a stream"));
    own_stream_.reset(stream);
    WEFT_RETURN_IF_ERROR(Check(LoadFifoKernels(), "loading kernels"));
    WEFT_ASSIGN_OR_RETURN(position_, AllocateZeroed(sizeof(FifoPosition)));
    return absl::OkStatus();
  }

  absl::Status Enqueue(const Signature& signature, const void* in, void* out,
                       void* stream) override {
    return Call([&] { return Launch(signature, in, out, static_cast<cudaStream_t>(stream)); });
  }

  absl::StatusOr<std::unique_ptr<Mark>> Start(
      const Signature& signature, const void* in, void* out,
      std::span<const collnet::Transfer> transfers) override {
    auto mark = std::make_unique<EventMark>(*this);
    WEFT_RETURN_IF_ERROR(Call([&]() -> absl::Status {
      WEFT_ASSIGN_OR_RETURN(mark->event, CreateEvent());
      cudaEvent_t event = mark->event.get();
      WEFT_RETURN_IF_ERROR(Check(cudaEventRecord(event, /*stream=*/nullptr), "recording an event"));
      WEFT_RETURN_IF_ERROR(
          Check(cudaStreamWaitEvent(own_stream_.get(), event), "ordering streams"));
      WEFT_RETURN_IF_ERROR(transfers.empty()
                               ? Launch(signature, in, out, own_stream_.get())
                               : LaunchExchange(signature, transfers, own_stream_.get()));
      mark->exchanges = !transfers.empty();
      return Check(cudaEventRecord(event, own_stream_.get()), "recording an event");
    }));
    return mark;
  }

  absl::Status Exchange(const std::optional<Signature>& agreement,
                        std::span<const collnet::Transfer> transfers, void* stream) override {
    return Call(
        [&] { return LaunchExchange(agreement, transfers, static_cast<cudaStream_t>(stream)); });
  }

  absl::Status Await() override {
    const RelaxedCapture relaxed;
    return Outcome(cudaEventSynchronize(last_call_.get()));
  }

  bool Busy() override {
    const RelaxedCapture relaxed;
    return cudaEventQuery(last_call_.get()) == cudaErrorNotReady;
  }

  void AwaitSends(Nanos patience) override {
    PollUntil(base::Now() + patience, [&] { return !stager_.Sending(); });
  }

  void Detach() override { stager_.Detach(); }

  void Stop() override { fifo::Store(end_.header().stopped, 1); }

 private:
  struct EventMark final : Mark {
    explicit EventMark(GpuStreamer& streamer) : streamer(streamer) {}

    std::optional<absl::Status> WaitUntil(Nanos deadline) override {
      const RelaxedCapture relaxed;
      cudaError_t error = deadline == INT64_MAX ? cudaEventSynchronize(event.get()) : cudaSuccess;
      if (error == cudaSuccess)
        PollUntil(deadline,
                  [&] { return (error = cudaEventQuery(event.get())) != cudaErrorNotReady; });
      if (error == cudaErrorNotReady) return std::nullopt;
      absl::Status status = streamer.Outcome(error);
      // A stream goes on past transfers that have failed.
      if (exchanges) status.Update(streamer.group_.status());
      return status;
    }

    GpuStreamer& streamer;
    Event event;
    bool exchanges = false;
  };

  absl::Status Call(auto launch) {
    WEFT_RETURN_IF_ERROR(group_.status());
    int device = 0;
    WEFT_RETURN_IF_ERROR(Check(cudaGetDevice(&device), "finding the current GPU"));
    if (device != device_) {
      return absl::InvalidArgumentError(absl::StrCat("this communicator uses GPU ", device_,
                                                     ", but the current one is ", device,
                                                     "; call cudaSetDevice"));
    }
    const std::scoped_lock lock(mutex_);
    absl::Status status = launch();
    if (!status.ok()) group_.abort(status.message());  // The other ranks have made this call.
    return status;
  }

  // Of collectives whose wait has ended with `error`.
  absl::Status Outcome(cudaError_t error) {
    if (const absl::Status status = Check(error, "waiting for a collective"); !status.ok()) {
      group_.abort(status.message());
      return status;
    }
    if (fifo::Load(end_.header().gave_up) == 0) return absl::OkStatus();
    return fifo::Load(end_.header().code) != 0 ? end_.StopReason() : group_.status();
  }

  static absl::StatusOr<bool> IsCaptured(cudaStream_t stream) {
    cudaStreamCaptureStatus capture = cudaStreamCaptureStatusNone;
    WEFT_RETURN_IF_ERROR(Check(cudaStreamIsCapturing(stream, &capture), "examining the stream"));
    return capture != cudaStreamCaptureStatusNone;
  }

  absl::Status NoteLastCall(cudaStream_t stream) {
    return Check(cudaEventRecord(last_call_.get(), stream), "recording an event");
  }

  absl::Status LaunchExchange(const std::optional<Signature>& agreement,
                              std::span<const collnet::Transfer> transfers, cudaStream_t stream) {
    WEFT_ASSIGN_OR_RETURN(const bool captured, IsCaptured(stream));
    if (agreement.has_value()) WEFT_RETURN_IF_ERROR(Launch(*agreement, nullptr, nullptr, stream));
    WEFT_RETURN_IF_ERROR(stager_.Enqueue(transfers, stream, captured));
    return agreement.has_value() && !captured ? NoteLastCall(stream) : absl::OkStatus();
  }

  absl::Status Launch(Signature signature, const void* input, void* output, cudaStream_t stream) {
    const auto* const in = static_cast<const std::byte*>(input);
    auto* const out = static_cast<std::byte*>(output);
    if (group_.one_host && group_.ranks > 1 && signature.count > 0 &&
        !std::exchange(tried_ipc_, true)) {
      const RelaxedCapture relaxed;
      WEFT_RETURN_IF_ERROR(Await());
      WEFT_ASSIGN_OR_RETURN(ipc_, IpcLane::Connect(group_, reinterpret_cast<fifo::Header*>(fifo_)));
    }
    WEFT_ASSIGN_OR_RETURN(const bool captured, IsCaptured(stream));
    if (!captured) {
      // Calls share the FIFO, so they keep their order even on different streams.
      WEFT_RETURN_IF_ERROR(
          Check(cudaStreamWaitEvent(stream, last_call_.get()), "ordering streams"));
      end_.CountCall();
    } else {
      end_.ExpectUncountedCalls();
    }
    signature.by_ipc = ipc_ != nullptr && signature.count > 0;
    const fifo::Cut cut =
        fifo::CutOf(signature, group_.rank, group_.ranks, end_.layout(), group_.protocol);
    const FifoJob job{
        cut, end_.layout(), fifo_, reinterpret_cast<FifoPosition*>(position_.get()), in, out};
    WEFT_RETURN_IF_ERROR(Check(LaunchFifoKernel(job, stream), "launching a collective"));
    end_.Wake();
    if (signature.by_ipc) WEFT_RETURN_IF_ERROR(ipc_->Enqueue(signature, in, out, stream));
    return captured ? absl::OkStatus() : NoteLastCall(stream);
  }

  const fifo::End end_;
  const GroupAccess group_;
  int device_ = 0;
  std::unique_ptr<std::byte, Releaser<cudaHostUnregister>> registered_;
  std::byte* fifo_ = nullptr;  // As the GPU addresses it.
  Event last_call_;
  std::unique_ptr<CUstream_st, Releaser<cudaStreamDestroy>> own_stream_;
  Stager stager_{group_};
  DeviceBuffer position_;
  std::mutex mutex_;
  bool tried_ipc_ = false;
  std::unique_ptr<IpcLane> ipc_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Streamer>> Streamer::Create(base::Fd fifo, GroupAccess group) {
  WEFT_ASSIGN_OR_RETURN(fifo::End end, fifo::End::Open(std::move(fifo)));
  auto streamer = std::make_unique<GpuStreamer>(std::move(end), std::move(group));
  WEFT_RETURN_IF_ERROR(streamer->Open());
  return streamer;
}

}  // namespace weft::cuda
