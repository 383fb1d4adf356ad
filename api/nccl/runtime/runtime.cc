#include "api/nccl/runtime/runtime.h"

#include <algorithm>
#include <climits>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "api/nccl/runtime/provider_rule.h"
#include "base/log.h"
#include "base/status.h"
#include "collnet/agent/conventions.h"

namespace weft::nccl {
namespace {

using agent::kNoProfiler;
using agent::kNoTuner;

// Empty if nothing that is known at the start rules it out.
std::string_view WhyNoCollNet(const collnet::Settings& settings, bool offered, bool gpu_direct) {
  if (settings.collnet == collnet::CollNetUse::kNever) return "WEFT_COLLNET is never";
  if (!settings.nccl_collnet) return "NCCL_COLLNET_ENABLE is not 1";
  if (offered) return "";
  if (!collnet::GainsFromReducers(settings.most_nodes.value_or(INT_MAX)))
    return "two nodes or fewer gain nothing from it";
  return gpu_direct ? "it would cost GPUDirect RDMA; WEFT_COLLNET=always accepts that" : "";
}

}  // namespace

absl::StatusOr<std::unique_ptr<transport::Host>> Runtime::CreateHost() {
  transport::HostOptions options = collnet::ToHostOptions(settings());
  options.discovery.device_memory = true;
  WEFT_ASSIGN_OR_RETURN(auto host, transport::Host::Create(options));
  WEFT_RETURN_IF_ERROR(CheckProvider(host->discovery(), settings().discovery.provider));
  offers_collnet_ = OffersCollNet(settings(), host->discovery());
  NoteNoCollNet(WhyNoCollNet(settings(), offers_collnet_, host->discovery().HasDeviceMemory()));
  if (!host->discovery().HasDeviceMemory()) return host;
  if (!offers_collnet_) {
    if (settings().nccl_collnet && settings().collnet == collnet::CollNetUse::kAuto &&
        collnet::GainsFromReducers(settings().most_nodes.value_or(INT_MAX))) {
      base::LogWarning(
          "keeping GPUDirect RDMA, which rules out CollNet and reducers; "
          "WEFT_COLLNET=always takes those in its place");
    }
    return host;
  }
  base::LogWarning(
      "CollNet gives up GPUDirect RDMA, which this host has; WEFT_COLLNET=never keeps it");
  options.discovery.device_memory = false;
  return transport::Host::Create(options);
}

absl::StatusOr<std::unique_ptr<Runtime>> Runtime::Create(const collnet::Settings& settings) {
  std::unique_ptr<Runtime> runtime(new Runtime(settings));
  WEFT_ASSIGN_OR_RETURN(runtime->agent_,
                        runtime->resources_.GetAgent([&](agent::Identity& identity) {
                          identity.notes = {kNoTuner, kNoProfiler};
                          runtime->rank_ = identity.rank;
                        }));
  return runtime;
}

absl::StatusOr<Runtime*> Runtime::WithNetwork() {
  WEFT_ASSIGN_OR_RETURN(Runtime * runtime, Get());
  const std::scoped_lock lock(runtime->mutex_);
  if (runtime->host_ == nullptr) {
    WEFT_ASSIGN_OR_RETURN(runtime->host_,
                          runtime->resources_.GetHost([&] { return runtime->CreateHost(); }));
    runtime->devices_ =
        ListDevices(runtime->host_->discovery(), runtime->settings().tcp_devices.value_or(1));
    runtime->rdma_ = !runtime->host_->discovery().OnTcp();
  }
  return runtime;
}

void Runtime::MarkStep() {
  if (const Runtime* runtime = collnet::ProcessWide<Runtime>::IfMade())
    runtime->agent_->page().Step(base::Now());
}

absl::Status Runtime::CheckDevice(int device) const {
  if (device >= 0 && device < std::ssize(devices_)) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat("there is no device ", device, ": this host has ", devices_.size()));
}

void Runtime::NoteNetVersion(int version) {
  agent_->Update(
      [&](agent::Identity& identity) { identity.nccl_abi = absl::StrCat("v", version); });
}

void Runtime::NoteTuner() {
  agent_->Update([](agent::Identity& identity) { std::erase(identity.notes, kNoTuner); });
}

void Runtime::NoteNoCollNet(std::string_view reason) {
  agent_->Update([&](agent::Identity& identity) {
    std::erase_if(identity.notes,
                  [](const std::string& note) { return note.starts_with(agent::kNoCollNet); });
    if (!reason.empty()) identity.notes.push_back(absl::StrCat(agent::kNoCollNet, reason));
  });
}

void Runtime::NoteLanes(const std::vector<std::string>& lanes) {
  agent_->Update([&](agent::Identity& identity) { identity.AddLanes(lanes); });
}

bool Runtime::NoteProfiler(int rank, int size) {
  const std::scoped_lock lock(mutex_);
  agent_->Update([&](agent::Identity& identity) {
    std::erase(identity.notes, kNoProfiler);
    if (size <= largest_communicator_ || size < identity.world_size) return;
    largest_communicator_ = identity.world_size = size;
    rank_ = identity.rank = rank;
  });
  return size == largest_communicator_ && rank == rank_;
}

}  // namespace weft::nccl
