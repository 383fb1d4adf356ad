#ifndef WEFT_API_C_SIDECAR_PLANE_H_
#define WEFT_API_C_SIDECAR_PLANE_H_

#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>

#include "api/c/parcels.h"
#include "base/memory.h"
#include "collnet/agent/agent.h"
#include "collnet/fifo/producer.h"
#include "collnet/settings.h"
#include "control/client/data_plane.h"
#include "transport/loop/loop.h"

namespace weft::api {

// A communicator that the sidecar runs. This process only shares memory with it.
class SidecarPlane final : public control::DataPlane {
 public:
  // All that these point to must outlive the plane.
  struct Parts {
    const collnet::Settings* settings = nullptr;
    agent::Agent* agent = nullptr;
    transport::Loop* loop = nullptr;
    // Runs on the first error, with the loop locked.
    std::function<void()> on_failure;
  };

  // Waits for the sidecar to start, as long as for the other ranks.
  static absl::StatusOr<std::unique_ptr<SidecarPlane>> Create(control::PlaneOptions options,
                                                              Parts parts);
  ~SidecarPlane() override;

  absl::StatusOr<uint64_t> Meet() override;
  absl::StatusOr<Connected> Connect(metrics::GroupRecorder& recorder) override;

  absl::Status CheckKnown(Kind kind) const override;
  absl::Status Run(const Signature& signature, const void* in, void* out) override;
  absl::Status Start(const Signature& signature, const void* in, void* out,
                     collnet::Request& request) override;
  absl::Status Exchange(std::span<const collnet::Transfer> transfers, collnet::Request& request,
                        bool waits) override;
  void ObservePairs(metrics::GroupRecorder& recorder) override;
  void WaitUntil(const collnet::Request& request, Nanos deadline) override;
  absl::StatusOr<void*> Allocate(size_t bytes) override;
  absl::Status Free(void* pointer) override;
  absl::StatusOr<base::Fd> OpenGpuFifo(metrics::GroupRecorder& steps) override;

  absl::Status status() override;
  void Abort(std::string_view reason) override;
  void Close() override;

 private:
  struct Buffer {
    uint64_t id = 0;
    base::Mapping memory;
  };
  struct Answer {
    agent::tenancy::Reply reply;
    base::Fd fd;
  };

  SidecarPlane(control::PlaneOptions options, Parts parts, base::Fd socket)
      : options_(std::move(options)), parts_(std::move(parts)), socket_(std::move(socket)) {}

  absl::StatusOr<Answer> Ask(const std::string& request, Nanos timeout,
                             const base::Fd* fd = nullptr);
  absl::StatusOr<Answer> Ask(agent::tenancy::Request request);
  void FreeCrates(size_t keep);
  absl::StatusOr<Parcels::Crate> FindCrate(size_t bytes);
  fifo::Loan Lend(const std::byte* data, uint64_t bytes) const;

  const control::PlaneOptions options_;
  const Parts parts_;
  const base::Fd socket_;
  std::mutex asking_;
  absl::Status broken_;  // Under `asking_`: a reply is missing, so later ones mean nothing.
  std::atomic<bool> closed_{false};
  uint64_t group_id_ = 0;
  bool has_pairs_ = false;
  std::unique_ptr<metrics::GroupRecorder> steps_;
  // Under the loop's lock.
  std::map<const std::byte*, Buffer> buffers_;
  std::optional<fifo::Producer> producer_;
  std::optional<Parcels> parcels_;
};

}  // namespace weft::api

#endif  // WEFT_API_C_SIDECAR_PLANE_H_
