#ifndef WEFT_CONTROL_CLIENT_LOCAL_PLANE_H_
#define WEFT_CONTROL_CLIENT_LOCAL_PLANE_H_

#include <atomic>
#include <memory>
#include <vector>

#include "collnet/communicator.h"
#include "collnet/fifo/proxy.h"
#include "control/client/data_plane.h"
#include "transport/host.h"

namespace weft::control {

// A communicator in this process, with its leases and the proxies that feed it.
class LocalPlane final : public DataPlane {
 public:
  static absl::StatusOr<std::unique_ptr<LocalPlane>> Create(transport::Host& host,
                                                            PlaneOptions options);
  ~LocalPlane() override;

  absl::StatusOr<uint64_t> Meet() override;
  absl::StatusOr<Connected> Connect(metrics::GroupRecorder& recorder) override;

  absl::Status Run(const Signature& signature, const void* in, void* out) override {
    return communicator_->Run(signature, in, out);
  }
  absl::Status Start(const Signature& signature, const void* in, void* out,
                     collnet::Request& request) override {
    return communicator_->Start(signature, in, out, request);
  }
  absl::Status Exchange(std::span<const collnet::Transfer> transfers, collnet::Request& request,
                        bool waits) override {
    return communicator_->Exchange(transfers, request, waits);
  }
  void ObservePairs(metrics::GroupRecorder& recorder) override {
    communicator_->ObservePairs(recorder);
  }
  void WaitUntil(const collnet::Request& request, Nanos deadline) override {
    communicator_->WaitUntil(request, deadline);
  }
  absl::StatusOr<void*> Allocate(size_t bytes) override { return communicator_->Allocate(bytes); }
  absl::Status Free(void* pointer) override { return communicator_->Free(pointer); }
  absl::StatusOr<base::Fd> OpenGpuFifo(metrics::GroupRecorder& steps) override {
    return OpenFifo({.silent = true, .observer = &steps});
  }

  absl::Status status() override { return communicator_->status(); }
  void Abort(std::string_view reason) override;
  void Close() override { communicator_->Close(); }

  // Fills in the options' ranks. A proxy begins no collective before those that were opened earlier
  // have all of theirs under way.
  absl::StatusOr<base::Fd> OpenFifo(fifo::ProxyOptions options);
  collnet::Communicator& communicator() { return *communicator_; }

 private:
  LocalPlane(PlaneOptions options, std::unique_ptr<collnet::Communicator> communicator)
      : options_(std::move(options)), communicator_(std::move(communicator)) {}

  const PlaneOptions options_;
  const std::unique_ptr<collnet::Communicator> communicator_;
  std::atomic<bool> aborted_{false};
  uint32_t link_mbps_ = 0;
  Membership membership_;
  std::vector<std::unique_ptr<fifo::Proxy>> proxies_;  // Under the loop's lock.
};

}  // namespace weft::control

#endif  // WEFT_CONTROL_CLIENT_LOCAL_PLANE_H_
