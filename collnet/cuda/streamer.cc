#include "collnet/cuda/streamer.h"

#include <mutex>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "collnet/cuda/fifo_kernel.h"
#include "collnet/cuda/ipc_lane.h"
#include "collnet/cuda/runtime.h"
#include "collnet/fifo/end.h"
#include "collnet/fifo/lines.h"

namespace weft::cuda {
namespace {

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
    cudaEvent_t event = nullptr;
    WEFT_RETURN_IF_ERROR(
        Check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming | cudaEventBlockingSync),
              "creating an event"));
    last_call_.reset(event);
    WEFT_ASSIGN_OR_RETURN(position_, AllocateZeroed(sizeof(FifoPosition)));
    return absl::OkStatus();
  }

  absl::Status Enqueue(const Signature& signature, const void* in, void* out,
                       void* stream) override {
    WEFT_RETURN_IF_ERROR(group_.status());
    int device = 0;
    WEFT_RETURN_IF_ERROR(Check(cudaGetDevice(&device), "finding the current GPU"));
    if (device != device_) {
      return absl::InvalidArgumentError(absl::StrCat("this communicator uses GPU ", device_,
                                                     ", but the current one is ", device,
                                                     "; call cudaSetDevice"));
    }
    const std::scoped_lock lock(mutex_);
    absl::Status status = Launch(signature, static_cast<const std::byte*>(in),
                                 static_cast<std::byte*>(out), static_cast<cudaStream_t>(stream));
    if (!status.ok()) group_.abort(status.message());  // The other ranks have made this call.
    return status;
  }

  absl::Status Await() override {
    const RelaxedCapture relaxed;
    if (const absl::Status status =
            Check(cudaEventSynchronize(last_call_.get()), "waiting for a collective");
        !status.ok()) {
      group_.abort(status.message());
      return status;
    }
    if (fifo::Load(end_.header().gave_up) == 0) return absl::OkStatus();
    return fifo::Load(end_.header().code) != 0 ? end_.StopReason() : group_.status();
  }

  bool Busy() override { return cudaEventQuery(last_call_.get()) == cudaErrorNotReady; }

  void Stop() override { fifo::Store(end_.header().stopped, 1); }

 private:
  absl::Status Launch(Signature signature, const std::byte* in, std::byte* out,
                      cudaStream_t stream) {
    if (group_.one_host && group_.ranks > 1 && signature.count > 0 &&
        !std::exchange(tried_ipc_, true)) {
      const RelaxedCapture relaxed;
      WEFT_RETURN_IF_ERROR(Await());
      WEFT_ASSIGN_OR_RETURN(ipc_, IpcLane::Connect(group_, reinterpret_cast<fifo::Header*>(fifo_)));
    }
    cudaStreamCaptureStatus capture = cudaStreamCaptureStatusNone;
    WEFT_RETURN_IF_ERROR(Check(cudaStreamIsCapturing(stream, &capture), "examining the stream"));
    const bool direct = capture == cudaStreamCaptureStatusNone;
    if (direct) {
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
    return direct ? Check(cudaEventRecord(last_call_.get(), stream), "recording an event")
                  : absl::OkStatus();
  }

  const fifo::End end_;
  const GroupAccess group_;
  int device_ = 0;
  std::unique_ptr<std::byte, Releaser<cudaHostUnregister>> registered_;
  std::byte* fifo_ = nullptr;  // As the GPU addresses it.
  std::unique_ptr<CUevent_st, Releaser<cudaEventDestroy>> last_call_;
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
