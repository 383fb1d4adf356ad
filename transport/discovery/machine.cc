#include "transport/discovery/machine.h"

#include <glob.h>
#include <ifaddrs.h>
#include <linux/ethtool.h>
#include <linux/pkt_sched.h>
#include <linux/rtnetlink.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <array>
#include <bit>
#include <climits>
#include <cstdlib>
#include <cstring>
#include <map>
#include <memory>
#include <string_view>

#include "base/fd.h"
#include "base/status.h"

namespace weft::transport {
namespace {

// Zero-filled if `bytes` is short.
template <typename T>
T ReadAs(std::string_view bytes) {
  T value{};
  bytes.copy(reinterpret_cast<char*>(&value), sizeof(value));
  return value;
}

void Skip(std::string_view& bytes, size_t length) {
  bytes.remove_prefix(std::min<size_t>(NLMSG_ALIGN(length), bytes.size()));
}

// The payload of a netlink attribute, or nothing.
std::string_view FindAttribute(std::string_view attributes, int type) {
  while (attributes.size() >= sizeof(rtattr)) {
    const auto header = ReadAs<rtattr>(attributes);
    if (header.rta_len < sizeof(header)) break;
    if ((header.rta_type & NLA_TYPE_MASK) == type) {
      return attributes.substr(sizeof(header), header.rta_len - sizeof(header));
    }
    Skip(attributes, header.rta_len);
  }
  return {};
}

void NoteShaper(std::string_view qdisc, std::map<unsigned, uint32_t>& rates) {
  const auto header = ReadAs<tcmsg>(qdisc);
  Skip(qdisc, sizeof(header));
  if (header.tcm_parent != TC_H_ROOT || !FindAttribute(qdisc, TCA_KIND).starts_with("tbf")) return;
  const std::string_view options = FindAttribute(qdisc, TCA_OPTIONS);
  const uint64_t bytes_per_second =
      std::max<uint64_t>(ReadAs<tc_tbf_qopt>(FindAttribute(options, TCA_TBF_PARMS)).rate.rate,
                         ReadAs<uint64_t>(FindAttribute(options, TCA_TBF_RATE64)));
  rates[header.tcm_ifindex] = std::clamp<uint64_t>(bytes_per_second / 125'000, 1, UINT32_MAX);
}

// Mbit/s by interface index. Where a sandbox refuses netlink, no shaper is seen.
std::map<unsigned, uint32_t> ShaperRates() {
  std::map<unsigned, uint32_t> rates;
  const base::Fd route(socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE));
  struct Request {
    nlmsghdr header{.nlmsg_len = sizeof(Request),
                    .nlmsg_type = RTM_GETQDISC,
                    .nlmsg_flags = NLM_F_REQUEST | NLM_F_DUMP};
    tcmsg filter{};
  } const request;
  if (send(route.get(), &request, sizeof(request), 0) < 0) return rates;
  std::string buffer(32768, '\0');
  while (true) {
    // The kernel queues each part of a dump before the previous call returns.
    const ssize_t received = recv(route.get(), buffer.data(), buffer.size(), MSG_DONTWAIT);
    if (received <= 0) return rates;
    for (std::string_view rest(buffer.data(), received); !rest.empty();) {
      const auto header = ReadAs<nlmsghdr>(rest);
      if (header.nlmsg_type != RTM_NEWQDISC || rest.size() < sizeof(header)) return rates;
      NoteShaper(rest.substr(sizeof(header), header.nlmsg_len - sizeof(header)), rates);
      Skip(rest, header.nlmsg_len);
    }
  }
}

bool AskDriver(const std::string& interface, void* command) {
  const base::Fd any(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  ifreq request{};
  interface.copy(request.ifr_name, IFNAMSIZ - 1);
  request.ifr_data = static_cast<char*>(command);
  return ioctl(any.get(), SIOCETHTOOL, &request) == 0;
}

Interface Inspect(const std::string& name, unsigned flags,
                  const std::map<unsigned, uint32_t>& shapers) {
  Interface interface{.name = name, .up = (flags & IFF_UP) != 0 && (flags & IFF_RUNNING) != 0};
  ethtool_drvinfo driver{.cmd = ETHTOOL_GDRVINFO};
  if (AskDriver(name, &driver)) {
    interface.pci_path =
        PciPath({driver.bus_info, strnlen(driver.bus_info, sizeof(driver.bus_info))});
  }
  // These give one fixed figure, whatever lies behind them. Most pods have nothing else.
  constexpr std::array<std::string_view, 3> kMadeUp = {"veth", "netkit", "tun"};
  const std::string_view kind(driver.driver, strnlen(driver.driver, sizeof(driver.driver)));
  if (ethtool_cmd link{.cmd = ETHTOOL_GSET};
      std::ranges::count(kMadeUp, kind) == 0 && AskDriver(name, &link) &&
      ethtool_cmd_speed(&link) != static_cast<uint32_t>(SPEED_UNKNOWN)) {
    interface.mbps = ethtool_cmd_speed(&link);
  }
  if (const auto shaper = shapers.find(if_nametoindex(name.c_str()));
      shaper != shapers.end() && (interface.mbps == 0 || shaper->second < interface.mbps)) {
    interface.mbps = shaper->second;
  }
  return interface;
}

std::string Subnet(base::Address address, const base::Address& mask) {
  int bits = 0;
  for (size_t i = 0; i < address.ip.size(); ++i) {
    address.ip[i] &= mask.ip[i];
    bits += std::popcount(mask.ip[i]);
  }
  return address.ToString() + "/" + std::to_string(bits);
}

bool AnyFileMatches(const std::string& pattern) {
  glob_t matches{};
  // NOLINTNEXTLINE(concurrency-mt-unsafe): only tilde expansion is unsafe.
  const bool found = glob(pattern.c_str(), GLOB_NOSORT, nullptr, &matches) == 0;
  globfree(&matches);
  return found;
}

}  // namespace

absl::StatusOr<std::vector<Interface>> ListInterfaces() {
  ifaddrs* list = nullptr;
  if (getifaddrs(&list) != 0) return base::ErrnoError("listing network interfaces");
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(list, freeifaddrs);
  const std::map<unsigned, uint32_t> shapers = ShaperRates();
  std::vector<Interface> interfaces;
  for (const ifaddrs* entry = list; entry != nullptr; entry = entry->ifa_next) {
    const std::optional<base::Address> address = base::Address::From(entry->ifa_addr);
    if (!address) continue;
    const std::string name(entry->ifa_name, std::strcspn(entry->ifa_name, ":"));
    auto known = std::ranges::find(interfaces, name, &Interface::name);
    if (known == interfaces.end()) {
      known = interfaces.insert(known, Inspect(name, entry->ifa_flags, shapers));
    }
    known->addresses.push_back(*address);
    if (const std::optional<base::Address> mask = base::Address::From(entry->ifa_netmask)) {
      known->subnets[address->ToString()] = Subnet(*address, *mask);
    }
  }
  for (const ifaddrs* entry = list; entry != nullptr; entry = entry->ifa_next) {
    const auto known = std::ranges::find(interfaces, entry->ifa_name, &Interface::name);
    if (known != interfaces.end() && entry->ifa_data != nullptr)
      known->idle = static_cast<const rtnl_link_stats*>(entry->ifa_data)->rx_packets == 0;
  }
  return interfaces;
}

std::string RouteInterface(const base::Address& from, const base::Address& to) {
  const size_t bytes = to.version == 4 ? 4 : 16;
  const auto bits = static_cast<uint8_t>(8 * bytes);
  std::string request;
  const auto append = [&](const auto& part, size_t size) {
    request.append(reinterpret_cast<const char*>(&part), size);
  };
  append(nlmsghdr{.nlmsg_len =
                      static_cast<uint32_t>(NLMSG_LENGTH(sizeof(rtmsg)) + 2 * RTA_LENGTH(bytes)),
                  .nlmsg_type = RTM_GETROUTE,
                  .nlmsg_flags = NLM_F_REQUEST},
         sizeof(nlmsghdr));
  append(rtmsg{static_cast<uint8_t>(to.version == 4 ? AF_INET : AF_INET6), bits, bits},
         sizeof(rtmsg));
  for (const auto& [type, address] : {std::pair(RTA_DST, to), {RTA_SRC, from}}) {
    append(rtattr{static_cast<uint16_t>(RTA_LENGTH(bytes)), static_cast<uint16_t>(type)},
           sizeof(rtattr));
    append(address.ip, bytes);
  }
  const base::Fd route(socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE));
  std::array<char, 4096> buffer{};
  send(route.get(), request.data(), request.size(), 0);
  const ssize_t received = recv(route.get(), buffer.data(), buffer.size(), MSG_DONTWAIT);
  std::string_view answer(buffer.data(), std::max<ssize_t>(0, received));
  if (ReadAs<nlmsghdr>(answer).nlmsg_type != RTM_NEWROUTE) return "";
  Skip(answer, sizeof(nlmsghdr));
  if (ReadAs<rtmsg>(answer).rtm_type != RTN_UNICAST) return "";
  Skip(answer, sizeof(rtmsg));
  std::array<char, IF_NAMESIZE> name{};
  if_indextoname(ReadAs<uint32_t>(FindAttribute(answer, RTA_OIF)), name.data());
  return name.data();
}

std::string PciPath(const std::string& bus_address) {
  std::array<char, PATH_MAX> resolved{};
  const std::string link = "/sys/bus/pci/devices/" + bus_address;
  if (bus_address.empty() || realpath(link.c_str(), resolved.data()) == nullptr) return "";
  return resolved.data();
}

bool HasRdmaDevice(const std::string& dev) {
  return AnyFileMatches(dev + "/infiniband/uverbs*") || AnyFileMatches(dev + "/cxi[0-9]*");
}

}  // namespace weft::transport
