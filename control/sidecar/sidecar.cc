#include "control/sidecar/sidecar.h"

#include <functional>
#include <mutex>
#include <optional>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/log.h"
#include "base/status.h"
#include "base/text.h"
#include "collnet/agent/conventions.h"
#include "control/admin/client.h"
#include "control/admin/job_registry.h"
#include "control/admin/services.h"
#include "control/rpc/address.h"
#include "control/rpc/server.h"
#include "control/sidecar/door.h"
#include "control/sidecar/pod.h"
#include "control/sidecar/prober.h"
#include "control/sidecar/reporter.h"
#include "control/sidecar/tenants.h"
#include "metrics/exporter.h"

namespace weft::control {
namespace {

constexpr Nanos kReportTimeout = 2 * kSecond;

class RunningSidecar final : public Sidecar {
 public:
  explicit RunningSidecar(const SidecarOptions& options)
      : options_(options),
        pod_({options.default_job.empty() ? "unnamed" : options.default_job, options.lifetime,
              options.per_peer}),
        registry_({}, /*meetings=*/nullptr),
        coordinator_(options.coordinator, kReportTimeout),
        tenants_({options.coordinator, options.host, options.client_memory_bytes}) {}

  // The door goes first, so that the last reports have every rank's end.
  ~RunningSidecar() override {
    std::unique_lock lock(door_mutex_);
    const std::unique_ptr<Door> door = std::move(door_);
    lock.unlock();
  }

  absl::Status Start() {
    WEFT_RETURN_IF_ERROR(rpc::Gate::Check(gate_options_));
    WEFT_ASSIGN_OR_RETURN(server_, rpc::Server::Start(options_.listen, {admin_.get()}, gate_));
    local_.emplace(pod_, Parts([this](const auto& report) { return registry_.Report(report); }));
    if (!options_.coordinator.empty()) {
      WEFT_RETURN_IF_ERROR(rpc::ParseHostPort(options_.coordinator).status());
      remote_.emplace(pod_,
                      Parts([this](const auto& report) { return coordinator_.Report(report); }));
    }
    const auto wake = [this] {
      local_->Wake();
      if (remote_) remote_->Wake();
    };
    {
      const std::scoped_lock lock(door_mutex_);
      WEFT_ASSIGN_OR_RETURN(
          door_, Door::Open({options_.socket, server_->address(), options_.coordinator, wake,
                             std::bind_front(&Tenants::Admit, &tenants_)},
                            pod_));
    }
    // Last, since it answers the readiness probe.
    WEFT_ASSIGN_OR_RETURN(
        exporter_, metrics::Exporter::Start(options_.metrics,
                                            [this](metrics::Report& report) { Collect(report); }));
    return absl::OkStatus();
  }

  const std::string& metrics_address() const override { return exporter_->address(); }
  const std::string& admin_address() const override { return server_->address(); }
  bool RanksFinished() override { return pod_.Finished(); }

  std::string Totals() override {
    const std::vector<v1::Process> processes = pod_.Summaries();
    uint64_t steps = 0;
    uint64_t collectives = 0;
    std::map<std::string, double> sent;
    for (const v1::Process& process : processes) {
      steps += process.steps();
      collectives += process.collectives();
      for (const auto& [path, bytes] : process.sent_bytes())
        sent[path] += static_cast<double>(bytes);
    }
    return absl::StrCat(processes.size(), " processes counted ", steps, " steps and ", collectives,
                        " collectives, and sent ", base::BytesText(sent["ranks"] + sent["net"]),
                        " to ranks and ", base::BytesText(sent["reducers"]), " to reducers");
  }

 private:
  Reporter::Parts Parts(decltype(Reporter::Parts::send) send) {
    return {.pod_name = base::Printable(options_.pod),
            .send = std::move(send),
            .abort =
                [this](uint64_t incarnation, const std::string& reason) {
                  const std::scoped_lock lock(door_mutex_);
                  if (door_ != nullptr)
                    door_->Tell(incarnation, agent::Abort{agent::kOperatorAbort + reason});
                },
            .probe = [this](const v1::Order::Probe& probe) { return Probe(probe); }};
  }

  v1::Link Probe(const v1::Order::Probe& probe) const {
    const absl::StatusOr<Measurement> measured =
        MeasureLink(options_.host, options_.coordinator, absl::StrCat(absl::Hex(probe.meeting())),
                    probe.rank());
    v1::Link link;
    link.set_error(base::Printable(measured.status().message()));
    if (!measured.ok()) return link;
    link.set_latency_us(measured->latency_us);
    link.set_forward_mbps(measured->forward_mbps);
    link.set_backward_mbps(measured->backward_mbps);
    return link;
  }

  void Collect(metrics::Report& report) {
    report.Gauge("weft_ranks_expected", "Processes that this pod should run.",
                 options_.expected_ranks, {});
    if (remote_) {
      report.Gauge("weft_control_connected", "Whether the last report reached the coordinator.",
                   remote_->connected() ? 1 : 0, {});
    }
    pod_.Collect(report);
  }

  const SidecarOptions options_;
  Pod pod_;
  JobRegistry registry_;
  const rpc::Gate::Options gate_options_{.tokens = options_.tokens, .guard_with_own_token = true};
  rpc::Gate gate_{gate_options_};
  const std::shared_ptr<grpc::Service> admin_ = NewAdminService(registry_, gate_);
  std::unique_ptr<rpc::Server> server_;
  AdminClient coordinator_;
  Tenants tenants_;
  std::mutex door_mutex_;  // Reporters use the door, and outlive it.
  std::unique_ptr<Door> door_;
  std::optional<Reporter> local_;
  std::optional<Reporter> remote_;
  std::unique_ptr<metrics::Exporter> exporter_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Sidecar>> Sidecar::Start(const SidecarOptions& options) {
  auto sidecar = std::make_unique<RunningSidecar>(options);
  WEFT_RETURN_IF_ERROR(sidecar->Start());
  return sidecar;
}

}  // namespace weft::control
