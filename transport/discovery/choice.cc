#include "transport/discovery/choice.h"

#include <algorithm>
#include <array>
#include <set>
#include <string_view>
#include <tuple>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "transport/discovery/interface_filter.h"

namespace weft::transport {
namespace {

// Best first. Any other provider is slow or reaches one host only, and has to be asked for.
constexpr std::array<std::string_view, 4> kPreferred = {"efa", "cxi", "verbs;ofi_rxm", "tcp"};

std::string_view Before(char separator, std::string_view text) {
  return text.substr(0, text.find(separator));
}

// Whether the provider's devices are network interfaces.
bool UsesSockets(std::string_view provider) {
  const std::string_view core = Before(';', provider);
  return core == "tcp" || core == "net" || core == "udp" || core == "sockets";
}

// The providers to try, in order. FI_PROVIDER lists those to use, or after '^' those to avoid.
std::vector<std::string> ProvidersToTry(const std::set<std::string>& offered,
                                        std::string_view setting) {
  const bool avoid = absl::ConsumePrefix(&setting, "^");
  const std::vector<std::string> names =
      absl::StrSplit(absl::AsciiStrToLower(setting), ',', absl::SkipEmpty());
  std::vector<std::string> providers;
  if (avoid || names.empty()) {
    for (const std::string_view provider : kPreferred) {
      if (std::ranges::count(names, Before(';', provider)) == 0) providers.emplace_back(provider);
    }
  } else {
    for (const std::string& name : names) {
      // A core provider that lacks reliable datagrams gets them from a layer on top.
      providers.insert(providers.end(), {name, name + ";ofi_rxm", name + ";ofi_rxd"});
    }
  }
  std::erase_if(providers, [&](const std::string& name) { return !offered.contains(name); });
  return providers;
}

std::string SubnetOf(const std::vector<Interface>& interfaces, base::Address address) {
  address.port = 0;
  for (const Interface& interface : interfaces) {
    const auto found = interface.subnets.find(address.ToString());
    if (found != interface.subnets.end()) return found->second;
  }
  return "";
}

std::vector<Device> SocketDevices(const std::vector<Candidate>& candidates,
                                  std::vector<Interface> interfaces,
                                  const DiscoveryOptions& options, Discovery& discovery) {
  std::vector<std::string>& left_out = discovery.left_out;
  const auto find = [&](const std::string& name, const base::Address& address) {
    return std::ranges::find_if(candidates, [&](const Candidate& candidate) {
      return Before(':', candidate.device.name) == name && candidate.source == address;
    });
  };
  for (Interface& interface : interfaces) {
    if (!interface.up) continue;  // libfabric omits these; the filter says why.
    std::erase_if(interface.addresses, [&](const base::Address& address) {
      if (find(interface.name, address) != candidates.end()) return false;
      left_out.push_back(absl::StrCat(interface.name, " ", address.ToString(),
                                      ": not offered by libfabric; check FI_TCP_IFACE"));
      return true;
    });
  }
  std::vector<Device> devices = FilterInterfaces(
      interfaces, options, left_out, discovery.provider == "tcp" ? &discovery.spares : nullptr);
  for (std::vector<Device>* list : {&devices, &discovery.spares}) {
    for (Device& device : *list) {
      device.info = find(device.name, device.address)->device.info;
      device.subnet = SubnetOf(interfaces, device.address);
    }
  }
  return devices;
}

std::vector<Device> RdmaDevices(std::vector<Candidate> candidates,
                                const std::vector<Interface>& interfaces,
                                const DiscoveryOptions& options,
                                std::vector<std::string>& left_out) {
  const std::vector<Device> control = FilterInterfaces(interfaces, options, left_out);
  if (control.empty()) return {};
  // verbs lists a device once for each of its addresses.
  std::ranges::stable_sort(candidates, {}, [&](const Candidate& candidate) {
    const base::Address source = candidate.source.value_or(base::Address{});
    return std::tuple(-int64_t{candidate.device.mbps}, candidate.device.name, source.link_local(),
                      source.version != control[0].address.version);
  });
  std::vector<Device> devices;
  std::set<std::string> seen;
  for (Candidate& candidate : candidates) {
    if (!seen.insert(candidate.device.name).second) continue;
    if (!candidate.up) {
      left_out.push_back(absl::StrCat(candidate.device.name, ": down; bring it up"));
      continue;
    }
    if (candidate.source) candidate.device.subnet = SubnetOf(interfaces, *candidate.source);
    candidate.device.address = control[0].address;
    candidate.device.reason = absl::StrCat("usable; control links on ", control[0].name);
    devices.push_back(std::move(candidate.device));
  }
  return devices;
}

// One provider's entries. efa offers two fabrics, and lists first the one that is not named after
// it: efa-direct, whose sends are limited to one packet.
std::vector<Candidate> EntriesOf(std::vector<Candidate> candidates, const std::string& provider) {
  std::erase_if(candidates, [&](const Candidate& entry) { return entry.provider != provider; });
  if (std::ranges::count(candidates, provider, &Candidate::fabric) > 0) {
    std::erase_if(candidates, [&](const Candidate& entry) { return entry.fabric != provider; });
  }
  return candidates;
}

// Reorders only devices that rank alike otherwise.
void PreferNear(const Topology& topology, Discovery& discovery) {
  for (Device& device : discovery.devices) device.distance = topology.DistanceTo(device.pci_path);
  std::ranges::stable_sort(discovery.devices, {}, [](const Device& device) {
    return std::tuple(device.address.loopback(), device.address.link_local(), -int64_t{device.mbps},
                      device.distance);
  });
  discovery.near_cpus = topology.NearCpus();
}

absl::Status NoProvider(const std::set<std::string>& offered, const std::string& setting) {
  const std::string offer = absl::StrCat(
      "libfabric offers ", offered.empty() ? "no provider" : absl::StrJoin(offered, ", "),
      " with reliable datagrams and RMA");
  if (setting.empty()) {
    return absl::UnknownError(absl::StrCat(offer, "; install one built with tcp, verbs, efa or ",
                                           "cxi, or name another provider in FI_PROVIDER"));
  }
  return absl::InvalidArgumentError(absl::StrCat("FI_PROVIDER=", setting,
                                                 " leaves nothing to use: under it, ", offer,
                                                 "; unset it or set FI_PROVIDER=tcp"));
}

}  // namespace

absl::StatusOr<Discovery> Choose(const std::vector<Candidate>& candidates,
                                 const std::vector<Interface>& interfaces,
                                 const DiscoveryOptions& options, const Topology* topology) {
  std::set<std::string> offered;
  for (const Candidate& candidate : candidates) offered.insert(candidate.provider);
  const std::vector<std::string> providers = ProvidersToTry(offered, options.provider);
  if (providers.empty()) return NoProvider(offered, options.provider);

  Discovery result;
  for (const std::string& provider : providers) {
    const std::vector<Candidate> entries = EntriesOf(candidates, provider);
    result.provider = provider;
    result.devices = UsesSockets(provider)
                         ? SocketDevices(entries, interfaces, options, result)
                         : RdmaDevices(entries, interfaces, options, result.left_out);
    if (!result.devices.empty()) break;
  }
  // Each provider that was tried has filtered the same interfaces.
  std::set<std::string> said;
  std::erase_if(result.left_out,
                [&](const std::string& line) { return !said.insert(line).second; });
  if (result.devices.empty()) {
    if (result.left_out.empty()) {
      return absl::InvalidArgumentError("no network interface has an address; bring one up");
    }
    return absl::InvalidArgumentError(absl::StrCat("no network interface is left to use: [",
                                                   absl::StrJoin(result.left_out, "] ["), "]"));
  }

  if (!options.provider.empty()) {
    result.reason = absl::StrCat("FI_PROVIDER=", options.provider);
  } else {
    result.reason = UsesSockets(result.provider) ? "no RDMA provider has a usable device"
                                                 : "the preferred RDMA provider";
  }
  if (topology != nullptr) PreferNear(*topology, result);
  if (options.link_mbps != 0) {
    for (Device& device : result.devices) device.mbps = options.link_mbps;
  }
  return result;
}

}  // namespace weft::transport
