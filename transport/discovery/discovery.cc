#include "transport/discovery/discovery.h"

#include <rdma/fabric.h>
#include <rdma/fi_errno.h>

#include <algorithm>
#include <cstdlib>
#include <optional>
#include <tuple>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/status.h"
#include "transport/discovery/choice.h"
#include "transport/discovery/libfabric.h"
#include "transport/discovery/machine.h"

namespace weft::transport {
namespace {

using InfoList = std::unique_ptr<fi_info, void (*)(fi_info*)>;

std::string Text(const char* text) { return text == nullptr ? "" : text; }

// Every provider's answer to the least that Weft needs and the most that it can obey.
absl::StatusOr<InfoList> GetInfo(uint64_t more_caps) {
  const InfoList hints(fi_allocinfo(), fi_freeinfo);
  if (hints == nullptr) return absl::ResourceExhaustedError("out of memory in fi_allocinfo");
  hints->caps = FI_MSG | FI_RMA | more_caps;
  hints->mode = FI_CONTEXT | FI_CONTEXT2;
  hints->ep_attr->type = FI_EP_RDM;
  hints->domain_attr->threading = FI_THREAD_DOMAIN;
  hints->domain_attr->mr_mode = FI_MR_LOCAL | FI_MR_HMEM | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED |
                                FI_MR_PROV_KEY | FI_MR_ENDPOINT;
  // A site's own libfabric may be older than the headers.
  const uint32_t version =
      std::min<uint32_t>(fi_version(), FI_VERSION(FI_MAJOR_VERSION, FI_MINOR_VERSION));
  fi_info* list = nullptr;
  const int error = fi_getinfo(version, nullptr, nullptr, 0, hints.get(), &list);
  if (error != 0 && error != -FI_ENODATA) {
    return absl::UnknownError(absl::StrCat("fi_getinfo: ", fi_strerror(-error)));
  }
  return InfoList(list, fi_freeinfo);
}

// Providers may leave out the NIC or any part of it.
void ReadNic(const fid_nic* nic, Candidate& candidate) {
  if (nic == nullptr) return;
  if (const fi_link_attr* link = nic->link_attr; link != nullptr) {
    candidate.device.mbps = std::min<size_t>(link->speed / 1'000'000, UINT32_MAX);
    candidate.up = link->state != FI_LINK_DOWN;
  }
  if (nic->bus_attr != nullptr && nic->bus_attr->bus_type == FI_BUS_PCI) {
    const fi_pci_attr& pci = nic->bus_attr->attr.pci;
    candidate.device.pci_path = PciPath(absl::StrFormat(
        "%04x:%02x:%02x.%x", pci.domain_id, pci.bus_id, pci.device_id, pci.function_id));
  }
}

std::optional<base::Address> SourceOf(const fi_info& info) {
  const bool ip = info.addr_format == FI_SOCKADDR || info.addr_format == FI_SOCKADDR_IN ||
                  info.addr_format == FI_SOCKADDR_IN6;
  return ip ? base::Address::From(static_cast<const sockaddr*>(info.src_addr)) : std::nullopt;
}

absl::StatusOr<Candidate> ToCandidate(const fi_info& info) {
  Candidate candidate{.provider = Text(info.fabric_attr->prov_name),
                      .fabric = Text(info.fabric_attr->name),
                      .device = {.name = Text(info.domain_attr->name),
                                 .info = InfoList(fi_dupinfo(&info), fi_freeinfo)}};
  if (!candidate.device.info) return absl::ResourceExhaustedError("out of memory in fi_dupinfo");
  candidate.source = SourceOf(info);
  ReadNic(info.nic, candidate);
  return candidate;
}

// Asked apart, so that device memory never changes the choice of provider or devices.
absl::Status AskForDeviceMemory(std::vector<Device>& devices) {
  WEFT_ASSIGN_OR_RETURN(const InfoList list, GetInfo(FI_HMEM));
  const auto identity = [](const fi_info& info) {
    return std::tuple(Text(info.fabric_attr->prov_name), Text(info.fabric_attr->name),
                      Text(info.domain_attr->name), info.addr_format, SourceOf(info));
  };
  for (Device& device : devices) {
    const fi_info* match = list.get();
    while (match != nullptr && identity(*match) != identity(*device.info)) match = match->next;
    if (match == nullptr) continue;
    WEFT_ASSIGN_OR_RETURN(const Candidate candidate, ToCandidate(*match));
    device.info = candidate.device.info;
    device.device_memory = true;
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Discovery> Discover(const DiscoveryOptions& options) {
  const bool rdma = HasRdmaDevice();
  // Otherwise a fork, by a data loader for one, corrupts registered memory. rdma-core reads this
  // once, in the first fi_getinfo.
  if (rdma) setenv("RDMAV_FORK_SAFE", "1", /*replace=*/0);  // NOLINT(concurrency-mt-unsafe)

  const Libfabric& library = LoadedLibfabric();
  const std::string passed_over = absl::StrJoin(library.passed_over, "; ");
  if (library.path.empty())
    return absl::FailedPreconditionError("libfabric 1.20 or later is needed: " + passed_over);
  WEFT_ASSIGN_OR_RETURN(const InfoList list, GetInfo(0));
  std::vector<Candidate> candidates;
  for (const fi_info* info = list.get(); info != nullptr; info = info->next) {
    WEFT_ASSIGN_OR_RETURN(candidates.emplace_back(), ToCandidate(*info));
  }
  WEFT_ASSIGN_OR_RETURN(const std::vector<Interface> interfaces, ListInterfaces());
  // Nearness is a preference, so a GPU that cannot be found stops nothing.
  absl::StatusOr<Topology> topology;
  if (!options.gpu.empty()) topology = Topology::Load(options.gpu);
  const std::string origin =
      library.path + (passed_over.empty() ? "" : " (passed over: " + passed_over + ")");
  absl::StatusOr<Discovery> chosen =
      Choose(candidates, interfaces, options, topology.ok() ? &*topology : nullptr);
  if (!chosen.ok() && (rdma || !options.provider.empty()) && options.provider != "tcp") {
    return absl::Status(chosen.status().code(),
                        absl::StrCat(chosen.status().message(), "; libfabric is ", origin));
  }
  WEFT_ASSIGN_OR_RETURN(Discovery discovery, std::move(chosen));
  if (!options.gpu.empty() && !topology.ok()) {
    discovery.left_out.push_back(
        absl::StrCat("nearness to the GPU: ", topology.status().message()));
  }
  // Over tcp, libfabric would copy with CUDA calls.
  if (options.device_memory && !discovery.OnTcp()) {
    WEFT_RETURN_IF_ERROR(AskForDeviceMemory(discovery.devices));
  }
  // Earlier, cxi ignores the flag and takes the description for an address.
  discovery.dmabuf = fi_version() >= FI_VERSION(2, 5) ||
                     Text(discovery.devices[0].info->fabric_attr->name) != "cxi";
  discovery.libfabric_packaged = library.packaged;
  discovery.libfabric_origin = origin;
  discovery.libfabric_version = absl::StrCat(FI_MAJOR(fi_version()), ".", FI_MINOR(fi_version()));
  discovery.rdma_device_present = rdma;
  return discovery;
}

std::string Describe(const Discovery& discovery) {
  std::string line = absl::StrCat("libfabric ", discovery.libfabric_version, ", provider ",
                                  discovery.provider, " (", discovery.reason, ")");
  for (const Device& device : discovery.devices) {
    absl::StrAppend(&line, ", device ", device.name, " at ", device.address.ToString());
    if (device.mbps != 0) absl::StrAppend(&line, ", ", device.mbps, " Mbit/s");
    absl::StrAppend(&line, " (", device.reason, ")");
  }
  absl::StrAppend(&line, "; libfabric is ", discovery.libfabric_origin);
  if (discovery.libfabric_packaged && discovery.rdma_device_present) {
    absl::StrAppend(&line,
                    ", the packaged one, which has no GPUDirect and no driver but EFA's: "
                    "install your site's, or put it on LD_LIBRARY_PATH");
  }
  return line;
}

}  // namespace weft::transport
