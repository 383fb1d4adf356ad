#include "api/nccl/runtime/provider_rule.h"

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"

namespace weft::nccl {
namespace {

// As in "ring;allreduce:collnetchain,nvls;broadcast:^tree". Between nodes, NVLS runs on CollNet.
bool NamesCollNet(std::string_view nccl_algo) {
  for (const std::string_view clause : absl::StrSplit(nccl_algo, ';')) {
    if (absl::StrContains(clause, '^')) continue;
    for (const std::string_view name : absl::StrSplit(clause, absl::ByAnyChar(":, "))) {
      if (absl::StartsWithIgnoreCase(name, "collnet") || absl::EqualsIgnoreCase(name, "nvls"))
        return true;
    }
  }
  return false;
}

}  // namespace

absl::Status CheckProvider(const transport::Discovery& discovery, std::string_view requested) {
  if (!discovery.rdma_device_present || !discovery.OnTcp() ||
      absl::StartsWithIgnoreCase(requested, "tcp")) {
    return absl::OkStatus();
  }
  return absl::FailedPreconditionError(
      absl::StrCat("this host has an RDMA device, but libfabric ", discovery.libfabric_version,
                   " offers only tcp. Install the device's libfabric provider and drivers, or set "
                   "FI_PROVIDER=tcp to accept tcp; libfabric is ",
                   discovery.libfabric_origin));
}

bool OffersCollNet(const collnet::Settings& settings, const transport::Discovery& discovery) {
  using enum collnet::CollNetUse;
  const bool int8 = settings.compression == collnet::Compression::kInt8;
  // Where NCCL finds CollNet it adds channels, which leaves its trees lopsided even if nothing uses
  // it.
  if (settings.most_nodes.has_value() && !collnet::GainsFromReducers(*settings.most_nodes) &&
      !int8 && settings.collnet != kAlways && !NamesCollNet(settings.nccl_algo)) {
    return false;
  }
  // NCCL refuses hosts whose CollNet devices differ in number, so on tcp nothing else decides.
  if (discovery.OnTcp()) return settings.nccl_collnet || settings.collnet != kNever;
  if (!discovery.HasDeviceMemory()) return settings.nccl_collnet || settings.collnet == kAlways;
  const bool needed = settings.reducers == collnet::ReducerUse::kRequire || int8;
  return settings.nccl_collnet &&
         (settings.collnet == kAlways || NamesCollNet(settings.nccl_algo) ||
          (settings.collnet == kAuto && needed));
}

}  // namespace weft::nccl
